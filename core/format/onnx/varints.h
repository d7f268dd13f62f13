/* Elements that are stored as a varint each, and so have no fixed places. */
#ifndef CKPTFS_ONNX_VARINTS_H
#define CKPTFS_ONNX_VARINTS_H

#include "core/blob/blob.h"

/* The `size` bytes of the elements, each of which is the low `width` bytes of its varint. The
 * varints are not touched until the first read, which checks and indexes them all. */
Blob *varints_decoder(Arena *arena, Blob *varints, size_t width, uint64_t size);
/* Encodes each element as a varint. Reads all the elements now, and keeps the result in a spill. */
int varints_encode(Arena *arena, Blob *elements, size_t width, bool is_signed, Blob **out,
                   Err *err);

#endif
