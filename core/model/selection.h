/* A part of a tensor, chosen by one of NumPy's basic indexes. This runs below an arena guard. */
#ifndef CKPTFS_SELECTION_H
#define CKPTFS_SELECTION_H

#include "core/model/tensor.h"

typedef struct {
    Layout layout;
    Blob *bytes; /* its elements in C order; reading them reads no others */
} Selection;

/* `index` is what stands between the brackets: integers, slices, "..." and "None", with commas
 * between them. Fails with ENOEXEC if it is no such text, or does not fit the tensor. */
int tensor_select(Arena *arena, const Tensor *tensor, Str index, Selection *out, Err *err);

#endif
