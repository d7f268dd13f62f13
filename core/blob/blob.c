#include "core/blob/blob.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

Span blob_resolve(Span span)
{
    while (span.len && span.blob->ops->under) {
        Span below = span.blob->ops->under(span.blob, span.off);
        if (!below.blob || !within(below.off, MIN(span.len, below.len), below.blob->size))
            break;
        span = (Span){below.blob, below.off, MIN(span.len, below.len)};
    }
    return span;
}

static int check_range(Span span, Err *err)
{
    if (within(span.off, span.len, span.blob->size))
        return 0;
    return DAMAGED(err,
                   "it ends at byte %" PRIu64 ", where %" PRIu64 " bytes from byte %" PRIu64
                   " were expected",
                   span.blob->size, span.len, span.off);
}

int blob_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    TRY(check_range((Span){blob, off, len}, err));
    for (size_t done = 0; done < len;) {
        Span span = blob_resolve((Span){blob, off + done, len - done});
        if (!span.blob->ops->read)
            return DAMAGED(err, "its data lies past the end of the file");
        TRY(span.blob->ops->read(span.blob, (char *)to + done, span.len, span.off, err));
        done += span.len;
    }
    return 0;
}

int blob_load(Arena *arena, Span span, Str *out, Err *err)
{
    TRY(check_range(span, err));
    char *bytes = arena_alloc(arena, span.len + 1, 1);
    *out = (Str){bytes, span.len};
    return blob_read(span.blob, bytes, span.len, span.off, err);
}

int blob_scan(Span span, ChunkVisitor visit, void *context, Err *err)
{
    void *chunk = malloc(MIN(span.len, (uint64_t)CHUNK) + 1);
    int rc = chunk ? 0 : FAIL_MEMORY(err);
    for (uint64_t at = 0; at < span.len && rc == 0; at += CHUNK) {
        size_t len = MIN(span.len - at, (uint64_t)CHUNK);
        rc = blob_read(span.blob, chunk, len, span.off + at, err);
        if (rc == 0)
            rc = visit(context, chunk, len, at, err);
    }
    free(chunk);
    return rc;
}

static int chunk_differs(void *context, void *bytes, size_t len, uint64_t at, Err *err)
{
    const Span *other = context;
    char theirs[1 << 16];
    for (size_t done = 0; done < len; done += sizeof theirs) {
        size_t n = MIN(len - done, sizeof theirs);
        TRY(blob_read(other->blob, theirs, n, other->off + at + done, err));
        if (memcmp((char *)bytes + done, theirs, n) != 0)
            return 1;
    }
    return 0;
}

int blob_equal(Span a, Span b, Err *err)
{
    int rc = a.len == b.len ? blob_scan(a, chunk_differs, &b, err) : 1;
    return rc < 0 ? rc : !rc;
}

static int hash_chunk(void *state, void *bytes, size_t len, uint64_t at, Err *err)
{
    XXH3_64bits_update(state, bytes, len);
    return 0;
}

int blob_xxh3(Span span, uint64_t *hash, Err *err)
{
    XXH3_state_t *state = XXH3_createState();
    if (!state)
        return FAIL_MEMORY(err);
    XXH3_64bits_reset(state);
    int rc = blob_scan(span, hash_chunk, state, err);
    *hash = XXH3_64bits_digest(state);
    XXH3_freeState(state);
    return rc;
}

int blob_read_units(Blob *blob, size_t unit, int (*whole)(Blob *, void *, size_t, uint64_t, Err *),
                    void *to, size_t len, uint64_t off, Err *err)
{
    for (size_t done = 0, n; done < len; done += n) {
        size_t skip = (off + done) % unit;
        n = skip ? 0 : (len - done) / unit * unit;
        if (n) {
            TRY(whole(blob, (char *)to + done, n, off + done, err));
            continue;
        }
        char one[128];
        n = MIN(len - done, unit - skip);
        TRY(whole(blob, one, unit, off + done - skip, err));
        memcpy((char *)to + done, one + skip, n);
    }
    return 0;
}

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

int read_fully(int fd, void *to, size_t len, uint64_t off)
{
    for (size_t done = 0; done < len;) {
        ssize_t n = pread(fd, (char *)to + done, len - done, (off_t)(off + done));
        if (n == 0)
            errno = ENODATA;
        if (n <= 0 && errno != EINTR)
            return -1;
        done += n > 0 ? (size_t)n : 0;
    }
    return 0;
}

int write_fully(int fd, const void *from, size_t len, uint64_t off)
{
    for (size_t done = 0; done < len;) {
        ssize_t n = pwrite(fd, (const char *)from + done, len - done, (off_t)(off + done));
        if (n < 0 && errno != EINTR)
            return -1;
        done += n > 0 ? (size_t)n : 0;
    }
    return 0;
}
