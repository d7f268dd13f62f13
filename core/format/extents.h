/* For a format that gives each tensor an offset in a file, so that tensors may overlap. */
#ifndef CKPTFS_EXTENTS_H
#define CKPTFS_EXTENTS_H

#include "core/model/draft.h"

typedef struct {
    Span bytes;
    /* Set by extents_share(). */
    Storage *storage;
    uint64_t offset; /* in the storage */
} Extent;

typedef VEC(Extent *) Extents;

/* Sorts the extents of one file, and gives each a storage. Those that overlap share one. */
void extents_share(Model *model, Part *part, Extents extents);
/* Appends the extents' file from `start` to its end, with the draft's new bytes in it. */
void extents_patch(Rope *out, Extents extents, Blob *file, uint64_t start, const Draft *draft);

#endif
