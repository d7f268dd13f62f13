/* What differs between two models, of any formats. Below an arena guard. */
#ifndef CKPTFS_DIFF_H
#define CKPTFS_DIFF_H

#include "core/blob/meter.h"
#include "core/model/model.h"
#include "core/num/compare.h"

typedef enum { ADDED, REMOVED, RENAMED, RESHAPED, CAST, TRANSPOSED, CHANGED } ChangeKind;

typedef struct {
    ChangeKind kind;
    const char *path, *old_path; /* the second only if it is another */
    const Item *a, *b;           /* NULL on the side that lacks it */
    const char *xattr;           /* the note that gives its elements another meaning, or NULL */
    bool measured;               /* `difference` is set: some of its elements differ */
    Difference difference;
} DiffEntry;

typedef VEC(DiffEntry) Changes;

typedef struct {
    bool added; /* else removed */
    Str text;
} LineChange;

/* Two keys that are spelled alike, and are of different types. */
typedef struct {
    const char *path, *a, *b;
} KeyChange;

typedef struct {
    Changes tensors, values; /* by path */
    VEC(KeyChange) keys;
    bool unshown;            /* data that is in no tensor and no value differs */
    VEC(LineChange) program; /* only if both have one */
} ModelDiff;

int model_diff(Arena *arena, const Model *a, const Model *b, const Tolerance *tolerance,
               Meter meter, ModelDiff *out, Err *err);

#endif
