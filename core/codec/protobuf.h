/* Messages of protobuf-c, in an arena. */
#ifndef CKPTFS_PROTOBUF_H
#define CKPTFS_PROTOBUF_H

#include "core/base/arena.h"

#include <protobuf-c/protobuf-c.h>

/* NULL if the bytes are not such a message. */
void *proto_unpack(Arena *arena, const ProtobufCMessageDescriptor *type, Str bytes);
Str proto_pack(Arena *arena, const void *message);
void *proto_new(Arena *arena, const ProtobufCMessageDescriptor *type);

/* Copies a repeated field, which is an array of `n` pointers to messages, with room for `more`. */
void *proto_grow(Arena *arena, const void *messages, size_t n, size_t more);
/* Removes a message from a repeated field, in place. */
void proto_remove(void *messages, size_t *n, const void *message);

static inline Str proto_str(ProtobufCBinaryData data)
{
    return (Str){data.len ? (const char *)data.data : "", data.len};
}
static inline ProtobufCBinaryData proto_bytes(Str s)
{
    return (ProtobufCBinaryData){s.n, (uint8_t *)s.at};
}

#endif
