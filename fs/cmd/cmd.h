/* The commands. Each runs below an arena guard, and returns its exit code or a negative errno,
 * which main.c turns into a line on standard error and an exit code. */
#ifndef CKPTFS_CMD_H
#define CKPTFS_CMD_H

#include "core/blob/meter.h"
#include "core/num/stats.h"
#include "core/task/choice.h"
#include "fs/tree/tree.h"

enum { EXIT_FINDING = 1, EXIT_TROUBLE = 2 };

/* Every option of every command. Those before OPT_STEPS keep the abbreviations that they had in
 * 0.1.0. */
typedef enum {
    OPT_HELP,
    OPT_FOREGROUND,
    OPT_OPTIONS,
    OPT_DISCARD,
    OPT_STATS,
    OPT_JSON,
    OPT_NPY,
    OPT_RTOL,
    OPT_ATOL,
    OPT_DTYPE,
    OPT_FORMAT,
    OPT_PROGRAM,
    OPT_STEPS,
    OPT_FORCE,
    OPT_CLEAR,
    OPT_ALONE,
    OPT_ONLY,
    OPT_DROP,
    OPT_HUMAN,
    OPT_VALUES,
    OPT_PNG,
    OPT_SUMMARY,
    OPT_DEPTH,
    OPT_SORT,
    OPT_TOP,
    OPT_IGNORE_NAMES,
    OPT_NO_PROGRAM,
    OPT_TRANSPOSE,
    OPT_STRIP,
    OPT_PREFIX,
    OPT_RENAME,
    OPT_NAMES_FROM,
    OPT_SHARD_SIZE,
    OPT_DRY_RUN,
    OPT_OPS,
    OPT_FEEDS,
    OPT_FETCHES,
    OPT_AROUND,
    OPT_HOPS,
    OPT_COUNT
} Option;

typedef struct {
    Option option;
    const char *value;
} Given;

typedef struct {
    Arena *arena;
    VEC(Given) given;              /* in their order, for the options that may be repeated */
    const char *option[OPT_COUNT]; /* NULL if not given, and "" for one that takes no value */
    char **operands;
    size_t n;
    char **command; /* for edit: what follows "--", ending in NULL; or NULL */
} Args;

typedef int Command(const Args *args, Err *err);
Command cmd_mount, cmd_umount, cmd_status, cmd_commit, cmd_revert, cmd_restore;
Command cmd_history, cmd_undo, cmd_redo, cmd_edit, cmd_prune;
Command cmd_ls, cmd_show, cmd_cat, cmd_extract, cmd_diff, cmd_check, cmd_convert, cmd_graph;

/* values.c */

Patterns read_patterns(const Args *args, Option option);
Choice read_choice(const Args *args);
/* Reads a number of 1 or more, or gives 0 if the option is not given. */
int read_count(const Args *args, Option option, size_t *out, Err *err);
/* Returns the place of the option's value among `words`, which commas separate, counted from 1.
 * Returns 0 if the option is not given. */
int read_word(const Args *args, Option option, const char *words, Err *err);
/* A number of bytes, with K, M, G or T for powers of 1024, and perhaps B or iB after that. With
 * `decimal`, KB, MB, GB and TB are powers of 1000. */
int parse_size(const char *text, bool decimal, uint64_t *out, Err *err);

/* open.c and survey.c */

/* Opens a checkpoint to read, until the arena is freed, and shows its warnings. */
int open_model(const Args *args, const char *path, bool salvage, Model **out, Err *err);
/* Opens the first operand as open_model() does, and keeps only what `--only`, `--drop` and the `n`
 * further patterns choose. */
int open_chosen(const Args *args, char *const *patterns, size_t n, bool salvage, Model **out,
                Err *err);
/* Builds the tree of the model that open_chosen() gives. */
int open_as_tree(const Args *args, bool salvage, Tree **out, Err *err);
uint64_t tensor_bytes(const Model *model);
/* The results are by tensor index. If `faults` is not NULL, a tensor that is too damaged to read
 * gets a message there. */
int compute_all_stats(Arena *arena, const Model *model, Stats **stats, char ***faults, Err *err);

/* output.c */

/* "ckptfs: ..." on standard error, with what could control a terminal escaped. */
void say(const char *format, ...) PRINTF(1, 2);
int write_out(Str bytes, Err *err);
int write_blob(Blob *bytes, Err *err);
bool wants_colour(void);

/* Rows of cells, printed in aligned columns. */
typedef struct {
    Arena *arena;
    const char *right; /* an 'r' for each column that is aligned to the right, else 'l' */
    VEC(struct Row {
        StrVec cells;
        const char *colour;
    })
    rows;
} Table;

/* `colour` is a terminal's code for the first cell, or NULL. */
void table_row(Table *table, const char *colour);
void table_cell(Table *table, const char *format, ...) PRINTF(2, 3);
/* A row of words, which spaces separate. */
void table_heading(Table *table, const char *words);
/* Two cells: the dtype and the shape. */
void table_layout(Table *table, const Tensor *tensor);
void table_print(const Table *table, Buf *out);

/* JSON has no NaN or infinity, so those are the strings "nan", "inf" and "-inf". */
void json_real(Buf *out, double value);
/* "dtype": ..., "shape": [...] */
void json_layout(Buf *out, const Tensor *tensor);

/* progress.c */

/* Begins a stretch of work over `total` bytes. After a second it shows a bar, on a terminal. From
 * now on SIGINT, SIGTERM and SIGHUP make progress_meter() fail with EINTR. */
void progress_begin(const char *label, uint64_t total);
int progress_meter(uint64_t bytes, Err *err);
void progress_clear(void);
/* The signal that interrupted the work, or 0. */
int progress_signal(void);

#endif
