/* Blobs whose content is costly to get, and so is made whole in a spill. When all such blobs
 * together take more than MOST_KEPT bytes the oldest give theirs up, and make it again if they are
 * read. */
#ifndef CKPTFS_KEPT_H
#define CKPTFS_KEPT_H

#include "core/blob/stage.h"

/* Writes what `from` stands for into an empty stage, and no more than `most` bytes. */
typedef int (*Maker)(Span from, uint64_t most, Stage *out, Err *err);

/* The content is made at once, to learn its size. */
int blob_kept(Arena *arena, Maker make, Span from, uint64_t most, Blob **out, Err *err);
/* A copy of a span, which is made when it is first read. */
Blob *blob_kept_copy(Arena *arena, Span from);

#endif
