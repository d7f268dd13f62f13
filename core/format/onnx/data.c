#include "core/format/onnx/data.h"

#include "core/format/onnx/varints.h"

#include <inttypes.h>

static const DType by_type[] = {
    DT_NONE,     DT_FLOAT32, DT_UINT8,     DT_INT8,       DT_UINT16,   DT_INT16,
    DT_INT32,    DT_INT64,   DT_NONE,      DT_BOOL,       DT_FLOAT16,  DT_FLOAT64,
    DT_UINT32,   DT_UINT64,  DT_COMPLEX64, DT_COMPLEX128, DT_BFLOAT16, DT_E4M3FN,
    DT_E4M3FNUZ, DT_E5M2,    DT_E5M2FNUZ,  DT_UINT4,      DT_INT4,     DT_E2M1,
    DT_E8M0FNU,  DT_UINT2,   DT_INT2,      DT_E2M3,       DT_E3M2,
};

DType onnx_dtype(int64_t type)
{
    return type >= 0 && (size_t)type < COUNT(by_type) ? by_type[type] : DT_NONE;
}

int64_t onnx_type(DType dtype)
{
    for (size_t type = 0; type < COUNT(by_type); type++)
        if (by_type[type] == dtype)
            return (int64_t)type;
    return 0;
}

/* Raw data wins over any other. */
static DataField field_of(const Ox__Tensor *tensor)
{
    DType dtype = dtype_scalar(onnx_dtype(tensor->type));
    return onnx_run_count(tensor, RAW_DATA)           ? RAW_DATA
           : dtype == DT_FLOAT32                      ? FLOAT_DATA
           : dtype == DT_FLOAT64                      ? DOUBLE_DATA
           : dtype == DT_INT64                        ? INT64_DATA
           : dtype == DT_UINT32 || dtype == DT_UINT64 ? UINT64_DATA
                                                      : INT32_DATA;
}

static bool has_varints(DataField field)
{
    return field == INT32_DATA || field == INT64_DATA || field == UINT64_DATA;
}

/* The runs of a field of numbers follow each other, but of raw data only the last counts. */
int onnx_open_data(Arena *arena, const OnnxFile *file, const Ox__Tensor *tensor, Blob **out,
                   Err *err)
{
    DType dtype = onnx_dtype(tensor->type);
    DataField field = field_of(tensor);
    size_t runs = onnx_run_count(tensor, field), width = dtype_width(dtype);
    uint64_t size;
    if (!dtype)
        return FAIL(err, ENOTSUP, "it has the unknown type %" PRId64, tensor->type);
    if (tensor->has_segment || (dtypes[dtype].bits == 6 && field != RAW_DATA))
        return FAIL(err, ENOTSUP,
                    "it is a segment of a tensor, or has six-bit floats that are not raw");
    TRY(shape_bytes(onnx_shape(tensor), dtype, &size, err));
    Rope *all = rope_new(arena);
    for (size_t i = field == RAW_DATA ? runs - 1 : 0; i < runs; i++)
        rope_add(all, onnx_payload(file, tensor, field, i));
    if (all->blob.size < (has_varints(field) ? size / width : size))
        return DAMAGED(err, "it has %" PRIu64 " bytes of data, which is too little for %s",
                       all->blob.size, layout_text(dtype, onnx_shape(tensor)).at);
    *out = has_varints(field) ? varints_decoder(arena, &all->blob, width, size) : &all->blob;
    return 0;
}

int onnx_store_data(Arena *arena, OnnxFile *file, Ox__Tensor *tensor, Blob *bytes, Err *err)
{
    DType dtype = onnx_dtype(tensor->type);
    DataField field = field_of(tensor);
    if (has_varints(field))
        TRY(varints_encode(arena, bytes, dtype_width(dtype), dtypes[dtype].class == CLASS_SIGNED,
                           &bytes, err));
    onnx_set_payload(arena, file, tensor, field, bytes);
    return 0;
}
