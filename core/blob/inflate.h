/* Deflated bytes, read as the bytes that they stand for. */
#ifndef CKPTFS_INFLATE_H
#define CKPTFS_INFLATE_H

#include "core/blob/blob.h"

/* The stream is inflated once, as far as reads have reached, and kept in a temporary file. So
 * reads in any order cost what one pass does. */
Blob *blob_inflated(Arena *arena, Span deflated, uint64_t size);

#endif
