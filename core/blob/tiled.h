/* A blob that is read from a base in large tiles, a few of which the process keeps. It suits a base
 * whose cost is by the read more than by the byte, such as a transposed tensor: any run of its rows
 * takes a read from each of its columns. */
#ifndef CKPTFS_TILED_H
#define CKPTFS_TILED_H

#include "core/blob/blob.h"

/* The bytes of `base` may change only through a commit. */
Blob *blob_tiled(Arena *arena, Blob *base);

#endif
