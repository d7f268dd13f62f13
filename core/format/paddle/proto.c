#include "core/format/paddle/proto.h"

enum { MOST_PADDLE_DIMENSIONS = 9 };

static const PaddleType types[] = {
    {DT_BOOL, 0, "0.t_bool"},        {DT_INT16, 1, "0.t_i16"},      {DT_INT32, 2, "0.t_i32"},
    {DT_INT64, 3, "0.t_i64"},        {DT_FLOAT16, 4, "0.t_f16"},    {DT_FLOAT32, 5, "0.t_f32"},
    {DT_FLOAT64, 6, "0.t_f64"},      {DT_UINT8, 20, "0.t_ui8"},     {DT_INT8, 21, "0.t_i8"},
    {DT_BFLOAT16, 22, "0.t_bf16"},   {DT_COMPLEX64, 23, "0.t_c64"}, {DT_COMPLEX128, 24, "0.t_c128"},
    {DT_E4M3FN, 32, "0.t_f8e4m3fn"}, {DT_E5M2, 33, "0.t_f8e5m2"},   {DT_UINT16, 36, NULL},
    {DT_UINT32, 37, NULL},           {DT_UINT64, 38, NULL},         {DT_NONE, -1, NULL},
};

const PaddleType *paddle_type(DType dtype)
{
    const PaddleType *type = types;
    while (type->dtype && type->dtype != dtype)
        type++;
    return type;
}

const PaddleType *paddle_type_coded(int code)
{
    const PaddleType *type = types;
    while (type->dtype && type->code != code)
        type++;
    return type;
}

const PaddleType *paddle_type_tagged(Str tag)
{
    const PaddleType *type = types;
    while (type->dtype && !(type->tag && str_is(tag, type->tag)))
        type++;
    return type;
}

/* The types with no tag are read, but few releases would load them if we wrote them. */
int paddle_holds(DType dtype, Shape shape, Err *err)
{
    if (!paddle_type(dtype)->tag)
        return REFUSE(err, "Paddle has no %s", dtype_name(dtype));
    return shape.rank <= MOST_PADDLE_DIMENSIONS
               ? 0
               : REFUSE(err, "Paddle takes at most %d dimensions", MOST_PADDLE_DIMENSIONS);
}

void proto_set_layout(Arena *arena, Pd__Tensor *tensor, DType dtype, Shape shape)
{
    tensor->has_dtype = true;
    tensor->dtype = paddle_type(dtype)->code;
    tensor->n_dims = shape.rank;
    tensor->dims = (int64_t *)shape_copy(arena, shape).dim;
}
