#include "core/codec/protobuf.h"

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

void *proto_grow(Arena *arena, const void *messages, size_t n, size_t more)
{
    void *copy = NEW_ARRAY(arena, void *, n + more);
    return n ? memcpy(copy, messages, n * sizeof(void *)) : copy;
}

void proto_remove(void *messages, size_t *n, const void *message)
{
    char *at = messages;
    for (size_t i = *n; i--;)
        if (memcmp(at + i * sizeof message, &message, sizeof message) == 0)
            memmove(at + i * sizeof message, at + (i + 1) * sizeof message,
                    (--*n - i) * sizeof message);
}
