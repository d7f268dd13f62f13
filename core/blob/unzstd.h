/* The content of a zstd stream, as a blob. */
#ifndef CKPTFS_UNZSTD_H
#define CKPTFS_UNZSTD_H

#include "core/blob/blob.h"

/* The stream is unpacked at once, and kept as kept.h says. Fails with EFBIG if the content is
 * longer than `most`. */
int blob_unzstd(Arena *arena, Span packed, uint64_t most, Blob **out, Err *err);

#endif
