#include "core/model/unpacking.h"

#include "core/num/packed.h"

int tensor_check_values(const Tensor *tensor, DType dtype, Err *err)
{
    if (tensor && (tensor->flags & TENSOR_UNCLEAR))
        return FAIL(err, ENOTSUP, "it has no values, as %s; params/ has its bytes",
                    tensor->dtype == DT_BITS8
                        ? "its type is unknown to ckptfs"
                        : "the writers of big-endian files disagree on its type's byte order");
    if (!packings[dtype].elements || packings[dtype].values)
        return 0;
    return FAIL(
        err, ENOTSUP, "it has no values, as %s %s; params/ has its blocks", dtype_name(dtype),
        dtype == DT_Q8_1 || dtype == DT_Q8_K ? "is a type for ggml's own arithmetic"
                                             : "needs ggml's grids, which ckptfs does not have");
}

Layout tensor_readable(const Tensor *tensor)
{
    if (tensor_check_values(tensor, tensor->dtype, &(Err){0}) < 0)
        return (Layout){DT_BITS8, 1, {(int64_t)tensor->bytes->size}};
    return layout_of(tensor->dtype, tensor->shape);
}

const Tensor *tensor_unpacked(Arena *arena, const Tensor *tensor)
{
    if (!packings[tensor->dtype].values || (tensor->flags & TENSOR_UNCLEAR))
        return tensor;
    Layout layout = layout_of(tensor->dtype, tensor->shape);
    Blob *values = unpack(NEW(arena, Unpacked), tensor->bytes, &layout);
    Tensor *made = NEW(arena, Tensor);
    *made = (Tensor){.dtype = layout.dtype,
                     .shape = tensor->shape,
                     .extent = values->size,
                     .bytes = values,
                     .storage = NEW(arena, Storage)};
    made->storage->blob = values;
    return made;
}
