/* The content of a zstd stream, as a blob. */
#ifndef CKPTFS_UNZSTD_H
#define CKPTFS_UNZSTD_H

#include "core/blob/blob.h"

/* The stream is unpacked into a spill at once, to learn its size. When all such blobs together take
 * more than MOST_UNPACKED bytes the oldest give theirs up, and are unpacked again if they are read.
 * Fails with EFBIG if the content is longer than `most`. */
int blob_unzstd(Arena *arena, Span packed, uint64_t most, Blob **out, Err *err);

#endif
