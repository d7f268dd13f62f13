/* How to make the files of one state of a checkpoint out of those of another. It takes the files
 * that a commit has left, and the bytes that the commit has lost. All of this runs below an arena
 * guard. */
#ifndef CKPTFS_HISTORY_DELTA_H
#define CKPTFS_HISTORY_DELTA_H

#include "core/commit/plan.h"
#include "core/model/model.h"

typedef struct {
    uint64_t at, len; /* in the file that is made */
    uint64_t off;     /* in `file` or in `lost` */
    const char *file; /* a file of the state that the delta is applied to, or NULL */
    Blob *lost;       /* without `file`: bytes that no file of that state has */
} Piece;

typedef struct {
    const char *path;
    bool exists;
    mode_t mode;
    uint64_t size;
    uint64_t stamp; /* journal_stamp() of its content, without a time */
    VEC(Piece) pieces;
} DeltaFile;

/* A file that a delta does not name is the same in both states. */
typedef struct {
    VEC(DeltaFile *) files;
    Map file_at;
    const char *keystone; /* see Model; NULL if there is none */
} Delta;

DeltaFile *delta_add_file(Arena *arena, Delta *delta, const char *path);
/* Adds a piece at the file's end, whatever its `at` is. */
void delta_add_piece(Arena *arena, DeltaFile *file, Piece piece);

/* The delta that takes a prepared plan back. Its files start with the plan's, in their order, and
 * its lost bytes read from the old files. `model` is the one that the plan was made for, or NULL.
 */
int delta_of_plan(const Plan *plan, const Model *model, Delta *out, Err *err);
/* The delta that does what `n` deltas do when they are applied in turn. */
int delta_compose(Arena *arena, const Delta *deltas, size_t n, Delta *out, Err *err);
/* Puts each of the delta's files in a plan, as made from the present files. Those that `model` has
 * are read through it, and `model` may be NULL. Fails with EBADMSG if a result is not as it was. */
int delta_plan(const Delta *delta, const Model *model, Plan *plan, Err *err);

#endif
