#include "core/pickle/bytes.h"

#include "core/blob/latin1.h"

Pk *pk_payload(Pk *node)
{
    if (pk_calls(node, "_codecs.encode"))
        return pk_is_kind(pk_arg(node, 0), PK_STR) && pk_is(pk_arg(node, 1), "latin1")
                   ? pk_arg(node, 0)
                   : NULL;
    return node && node->kind >= PK_STR8 && node->kind <= PK_BYTEARRAY ? node : NULL;
}

int payload_head(Arena *arena, const Pk *payload, size_t most, Str *out, Err *err)
{
    Span data = payload->data;
    bool text = payload->kind == PK_STR;
    data.len = MIN(data.len, text ? 2 * most : most);
    TRY(blob_load(arena, data, out, err));
    char *bytes = (char *)out->at;
    size_t n = 0;
    for (size_t i = 0; text && i < out->n && n < most; i++, n++) {
        uint8_t byte = (uint8_t)bytes[i];
        bytes[n] = (char)(byte < 0x80 ? byte : byte << 6 | (bytes[++i] & 0x3f));
    }
    out->n = text ? n : out->n;
    return 0;
}

int payload_size(const Pk *payload, uint64_t *size, Err *err)
{
    *size = payload->data.len;
    return payload->kind == PK_STR ? latin1_length(payload->data, size, err) : 0;
}

bool payload_fits(const Pk *payload, uint64_t size)
{
    return payload->data.len >= size &&
           payload->data.len <= (payload->kind == PK_STR ? 2 * size : size);
}

Span payload_data(Arena *arena, const Pk *payload)
{
    if (!payload->decoded)
        return payload->data;
    return blob_whole(
        blob_memory(arena, arena_str(arena, (Str){payload->text, payload->data.len})));
}

Blob *payload_bytes(Arena *arena, const Pk *payload, uint64_t size)
{
    if (size == 0)
        return blob_memory(arena, str(""));
    Span data = payload_data(arena, payload);
    return payload->kind == PK_STR ? latin1_decoder(arena, data, size) : blob_slice(arena, data);
}
