/* The values of a tensor that may be packed. */
#ifndef CKPTFS_UNPACKING_H
#define CKPTFS_UNPACKING_H

#include "core/model/tensor.h"

/* Fails with ENOTSUP, saying why, if a tensor has bytes that cannot be read as values. `tensor` is
 * NULL if it is not stored yet, and `dtype` is its present dtype. */
int tensor_check_values(const Tensor *tensor, DType dtype, Err *err);
/* The layout by which a tensor's bytes are to be read: a row of bytes if they have no values. */
Layout tensor_readable(const Tensor *tensor);
/* Gives a tensor of the unpacked values, or `tensor` itself if it is not packed or has no values.
 * Runs below an arena guard. */
const Tensor *tensor_unpacked(Arena *arena, const Tensor *tensor);

#endif
