/* Differences between blobs of one size. */
#ifndef CKPTFS_PATCH_H
#define CKPTFS_PATCH_H

#include "core/base/ranges.h"
#include "core/blob/blob.h"

/* Bytes that go at an offset. */
typedef struct {
    uint64_t off;
    Span bytes;
} Patch;

typedef VEC(Patch) Patches;

/* Adds the patches that turn `range` of `old` into that of `new`. Each starts on a byte that
 * differs, so there are none if nothing does. */
int patches_between(Arena *arena, Blob *old, Blob *new, Range range, Patches *out, Err *err);
/* Sorts the patches and gives `base` with them applied. Fails if two overlap. */
int blob_patched(Arena *arena, Blob *base, Patches *patches, Blob **out, Err *err);

#endif
