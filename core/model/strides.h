/* Between a tensor's elements in C order and their places in its storage. */
#ifndef CKPTFS_STRIDES_H
#define CKPTFS_STRIDES_H

#include "core/blob/stage.h"
#include "core/model/tensor.h"

/* Checks that the tensor lies within its storage, copies its shape and strides into the arena, and
 * sets its extent and bytes. Strides that mean C order become NULL. */
int tensor_attach(Arena *arena, Tensor *tensor, Err *err);

/* Whether a tensor's bytes are one unaltered run of its storage. */
bool tensor_is_plain(const Tensor *tensor);
/* Whether two tensors reach into the same stretch of a storage. */
bool tensors_overlap(const Tensor *a, const Tensor *b);

/* The tensor as it would read if its storage held `storage`. */
Blob *tensor_over(Arena *arena, const Tensor *tensor, Blob *storage);
/* Like tensor_over(), for a tensor with strides, which it reads by tiles. Each tile may take a pass
 * over the storage, so with `is_remote` a storage that is too large for a server's cache is copied
 * to a disk first. */
Blob *tensor_tiled_over(Arena *arena, const Tensor *tensor, Blob *storage, bool is_remote);
/* Gives the tensor's extent of its storage as it is once the tensor holds `bytes`. Fails if
 * elements that share a place are given different values. */
int tensor_scatter(Arena *arena, const Tensor *tensor, Blob *bytes, Blob **extent, Err *err);

/* Strides for Fortran order. */
const int64_t *strides_fortran(Arena *arena, Shape shape);
/* The tensor's strides, spelled out even if it is in C order. */
void tensor_strides(const Tensor *tensor, int64_t strides[MOST_DIMENSIONS]);

#endif
