/* What differs between two models' programs, op by op. Below an arena guard. */
#ifndef CKPTFS_DIFF_OPS_H
#define CKPTFS_DIFF_OPS_H

#include "core/model/model.h"

typedef struct {
    enum { OP_ADDED, OP_REMOVED, OP_RENAMED, OP_CHANGED } kind;
    const char *path;     /* in model b, or in model a for what is removed */
    const char *old_path; /* in model a, if that differs from `path`; else NULL */
    const char *a, *b;    /* each on one line; NULL on the side that lacks it */
} OpChange;

typedef VEC(OpChange) OpChanges;

/* An op that is put between two others, or taken from between them, is one change. The names of
 * values that are neither inputs nor outputs, and the ops that only declare tensors, are listed
 * only if nothing else differs. */
OpChanges diff_ops(Arena *arena, const Model *a, const Model *b);

#endif
