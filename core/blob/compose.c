/* The blobs that blob.h makes: memory, zeros, slices and ropes. */
#include "core/blob/blob.h"

/* Memory: a blob over a Buf, so that a rope can go on adding to it. */
typedef struct {
    Blob blob;
    Buf bytes;
} Memory;

static int memory_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    memcpy(to, ((Memory *)blob)->bytes.at + off, len);
    return 0;
}

Blob *blob_memory(Arena *arena, Str bytes)
{
    static const BlobOps ops = {.read = memory_read, .literal = true};
    Memory *memory = NEW(arena, Memory);
    *memory = (Memory){{&ops, bytes.n}, {.at = (char *)bytes.at, .n = bytes.n, .arena = arena}};
    return &memory->blob;
}

static int zeros_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    memset(to, 0, len);
    return 0;
}

Blob *blob_zeros(void)
{
    static const BlobOps ops = {.read = zeros_read, .literal = true};
    static Blob zeros = {&ops, UINT64_MAX};
    return &zeros;
}

typedef struct {
    Blob blob;
    Blob *base;
    uint64_t off;
} Slice;

static Span slice_under(Blob *blob, uint64_t off)
{
    const Slice *slice = (Slice *)blob;
    return (Span){slice->base, slice->off + off, blob->size - off};
}

Blob *blob_slice(Arena *arena, Span span)
{
    static const BlobOps ops = {.under = slice_under};
    if (span.off == 0 && span.len == span.blob->size)
        return span.blob;
    Slice *slice = NEW(arena, Slice);
    *slice = (Slice){{&ops, span.len}, span.blob, span.off};
    return &slice->blob;
}

struct RopePiece {
    uint64_t start;
    Span span;
};

static Span rope_under(Blob *blob, uint64_t off)
{
    const Rope *rope = (Rope *)blob;
    size_t low = 0, high = rope->pieces.n;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (rope->pieces.at[middle].start <= off)
            low = middle;
        else
            high = middle;
    }
    const struct RopePiece *piece = &rope->pieces.at[low];
    uint64_t skip = off - piece->start;
    return (Span){piece->span.blob, piece->span.off + skip, piece->span.len - skip};
}

Rope *rope_new(Arena *arena)
{
    static const BlobOps ops = {.under = rope_under};
    Rope *rope = NEW(arena, Rope);
    *rope = (Rope){.blob = {&ops, 0}, .arena = arena};
    return rope;
}

void rope_add(Rope *rope, Span span)
{
    if (span.len == 0)
        return;
    Span *last = rope->pieces.n ? &rope->pieces.at[rope->pieces.n - 1].span : NULL;
    if (last && last->blob == span.blob && last->off + last->len == span.off)
        last->len += span.len;
    else
        PUSH(rope->arena, &rope->pieces, (struct RopePiece){rope->blob.size, span});
    rope->blob.size += span.len;
}

void rope_bytes(Rope *rope, const void *bytes, size_t len)
{
    if (!rope->literals)
        rope->literals = blob_memory(rope->arena, (Str){0});
    Memory *memory = (Memory *)rope->literals;
    buf_add(&memory->bytes, bytes, len);
    memory->blob.size += len;
    rope_add(rope, (Span){&memory->blob, memory->blob.size - len, len});
}

void rope_le(Rope *rope, uint64_t value, size_t width)
{
    rope_bytes(rope, &value, width);
}
