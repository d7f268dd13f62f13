/* An ONNX tensor's layout, and its bytes where they lie in the model's own file: raw, or in the
 * field of numbers that its type has. */
#ifndef CKPTFS_ONNX_DATA_H
#define CKPTFS_ONNX_DATA_H

#include "core/format/onnx/wire.h"
#include "core/num/dtype.h"

enum { ONNX_STRING = 8 };

/* DT_NONE for strings and for a number that is unknown. */
DType onnx_dtype(int64_t type);
/* 0 for a dtype that ONNX lacks. */
int64_t onnx_type(DType dtype);

static inline Shape onnx_shape(const Ox__Tensor *tensor)
{
    return (Shape){tensor->dims, tensor->n_dims};
}

/* Fails with ENOTSUP, saying why, for a tensor that is whole but that ckptfs cannot show. The blob
 * may be longer than the layout needs. */
int onnx_open_data(Arena *arena, const OnnxFile *file, const Ox__Tensor *tensor, Blob **out,
                   Err *err);
/* Gives a tensor that was opened new bytes, in the field that had the old ones. */
int onnx_store_data(Arena *arena, OnnxFile *file, Ox__Tensor *tensor, Blob *bytes, Err *err);

#endif
