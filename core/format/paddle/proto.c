#include "core/format/paddle/proto.h"

enum { MOST_PADDLE_DIMENSIONS = 9 };

static void *allocate(void *arena, size_t size)
{
    return arena_alloc(arena, size, 1);
}

static void release(void *arena, void *pointer)
{
}

void *proto_unpack(Arena *arena, const ProtobufCMessageDescriptor *type, Str bytes)
{
    ProtobufCAllocator allocator = {allocate, release, arena};
    return protobuf_c_message_unpack(type, &allocator, bytes.n, (const uint8_t *)bytes.at);
}

Str proto_pack(Arena *arena, const void *message)
{
    uint8_t *bytes = arena_alloc(arena, protobuf_c_message_get_packed_size(message), 1);
    return (Str){(char *)bytes, protobuf_c_message_pack(message, bytes)};
}

void *proto_new(Arena *arena, const ProtobufCMessageDescriptor *type)
{
    void *message = arena_alloc(arena, 1, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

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
