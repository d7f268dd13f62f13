/* A checkpoint that is open for committing: its model, its lock and its recovery. */
#ifndef CKPTFS_STORE_H
#define CKPTFS_STORE_H

#include "core/history/history.h"
#include "core/store/load.h"

typedef struct {
    const char *program; /* may be NULL */
    const char *output;  /* may be NULL */
    bool read_only, nest;
    Replacing replacing;
    HistoryOptions history;
    const Io *io;   /* NULL for the system's */
    bool all_large; /* for tests: every file is treated as one of LARGE_FILE bytes is */
} StoreOptions;

typedef struct {
    Model *model;
    Model *input;              /* with `output`, what the model reads from until its first commit */
    const char *output_folder; /* `output`, if the files keep their names in it; else NULL */
    const Io *io;
    Replacing replacing;
    History history;
    bool writable, all_large;
    bool unfinished; /* a commit failed midway, so no other may follow */
    int lock;
    VEC(const char *) notices; /* for the user: why it is read-only, what was recovered */
    Arena arena;
} Store;

/* Unless it is read-only, takes the one-writer lock (EBUSY) and recovers from a crash. A checkpoint
 * that cannot be written opens read-only, with a notice. Closing is needed even after a failure. */
int store_open(Store *store, const char *path, const StoreOptions *options, Err *err);
void store_close(Store *store);
/* Has the store closed when the arena is freed. */
void store_close_with(Arena *arena, Store *store);
/* Fails if a commit is unfinished. What its files then read as may not be durable, so not even a
 * write of the same bytes can be acknowledged. */
int store_check_whole(const Store *store, Err *err);
/* Fails with ESTALE if another program has changed any of its files. */
int store_check(const Store *store, Err *err);
/* Like store_check(), for just the file that a tensor lies in, or with NULL for the main file. */
int store_check_tensor(const Store *store, const Tensor *tensor, Err *err);

/* One commit, in three steps: store_plan(), store_write() and store_adopt(). Readers of the model
 * need be kept out of store_adopt() alone. Planning and writing run below an arena guard, and all
 * that they make goes with the draft's arena. */
typedef struct {
    Draft *draft;
    Plan plan;
    Commit commit;
    Intent intent; /* the caller that edits sets the facts of its step */
    Model *next;   /* the model that follows, or NULL if the present one stays right */
} Transaction;

/* Plans a finished draft. If more than bytes change, it loads the planned files as `next`, checks
 * them against the draft, and sets `landed` in the draft's items. */
int store_plan(Store *store, Draft *draft, Transaction *t, Err *err);
/* Plans the undoing or redoing of one step, with a new draft. That draft is left with the items
 * that are in `next` too, and they get their `landed`. */
int store_plan_past(Store *store, Draft *draft, Stack stack, Transaction *t, Err *err);
/* The model that a finished draft of a flat model would give. Nothing is written: the result reads
 * from the draft, and lasts as long as its arena. */
int draft_preview(Draft *draft, const Model **out, Err *err);
int store_write(Store *store, Transaction *t, Err *err);
/* Goes on with the new state, after a successful store_write(). The model that was replaced lasts
 * as long as the draft's arena. */
void store_adopt(Store *store, Transaction *t);

#endif
