/* What differs between two models, of any formats. Below an arena guard. */
#ifndef CKPTFS_DIFF_H
#define CKPTFS_DIFF_H

#include "core/blob/meter.h"
#include "core/num/compare.h"
#include "core/task/choice.h"
#include "core/task/diff_ops.h"
#include "core/task/diff_program.h"

typedef enum {
    ADDED,
    REMOVED,
    RENAMED,
    RESHAPED,
    CAST,
    TRANSPOSED,
    CHANGED,
    CHANGE_KINDS
} ChangeKind;
extern const char *const change_words[CHANGE_KINDS];

typedef struct {
    ChangeKind kind;
    const char *path, *old_path; /* `old_path` is NULL unless it differs from `path` */
    const Item *a, *b;           /* NULL on the side that lacks it */
    const char *xattr;           /* the note that gives its elements another meaning, or NULL */
    bool measured;               /* `difference` is set: some of its elements differ */
    Difference difference;
} DiffEntry;

typedef VEC(DiffEntry) Changes;

/* Two keys that are spelled alike, and are of different types. */
typedef struct {
    const char *path, *a, *b;
} KeyChange;

typedef struct {
    Changes tensors, values; /* by path */
    Changes equal;           /* the tensors that count as equal */
    const char *remark;      /* on how the tensors were paired, or NULL */
    VEC(KeyChange) keys;
    bool unshown; /* data that is in no tensor and no value differs */
    /* These are empty unless both models have a program. `ops` and `source` together tell the
     * differences of `program` in another way. */
    LineChanges program;
    OpChanges ops;
    LineChanges source;
} ModelDiff;

typedef struct {
    Tolerance tolerance;
    Meter meter;
    Choice choice; /* with `only`, programs and data that is not shown are left out */
    bool by_training_names, ignore_names, no_program;
} DiffOptions;

int model_diff(Arena *arena, const Model *a, const Model *b, DiffOptions *options, ModelDiff *out,
               Err *err);

#endif
