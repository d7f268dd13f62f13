#include "core/blob/latin1.h"

#include "core/base/vector.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

enum { BLOCK = 1 << 14 };

typedef struct {
    Blob blob;
    Span base;
    /* For each block of the base, and for its end: how many of our bytes come before it. A
     * character that straddles two blocks of text belongs to the first. */
    uint64_t *before;
    pthread_mutex_t lock; /* guards the making of `before` */
} Latin1;

static size_t block_count(const Latin1 *l)
{
    return (l->base.len + BLOCK - 1) / BLOCK;
}

static size_t block_holding(const Latin1 *l, uint64_t off)
{
    size_t low = 0, high = block_count(l);
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (l->before[middle] <= off)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* Turns `n` bytes into the other form. One more byte than that may be looked at. */
typedef int (*Convert)(const uint8_t *from, size_t n, uint8_t *to, size_t *made, Err *err);

/* Gives the character that starts at each byte, and returns whether any is not Latin-1. Decoding
 * and encoding each take two passes, so that all but the closing up of the result is done on
 * vectors. */
VECTORIZED static bool read_characters(const uint8_t *restrict from, size_t n,
                                       uint8_t *restrict values, uint8_t *restrict starts)
{
    uint8_t bad = 0;
    for (size_t i = 0; i < n; i++) {
        uint8_t byte = from[i], next = from[i + 1], leads = byte >= 0xc0 ? 0xff : 0,
                follows = (next & 0xc0) == 0x80 ? 0xff : 0;
        bad |= (leads & ((byte & 0xfe) ^ 0xc2)) | (leads ^ follows);
        values[i] = (uint8_t)((leads & (byte << 6 | (next & 0x3f))) | (~leads & byte));
        starts[i] = (byte & 0xc0) != 0x80;
    }
    return bad;
}

static int decode(const uint8_t *from, size_t n, uint8_t *to, size_t *made, Err *err)
{
    uint8_t values[BLOCK], starts[BLOCK];
    size_t count = 0;
    if (read_characters(from, n, values, starts))
        return DAMAGED(err, "an array's bytes are not Latin-1 text");
#pragma GCC unroll 8
    for (size_t i = 0; i < n; i++) {
        to[count] = values[i];
        count += starts[i];
    }
    *made = count;
    return 0;
}

/* The second byte of a pair counts only for a character above 127. */
VECTORIZED static void spell_characters(const uint8_t *restrict from, size_t n,
                                        uint8_t (*restrict pairs)[2])
{
    for (size_t i = 0; i < n; i++) {
        uint8_t byte = from[i], high = byte >= 0x80 ? 0xff : 0;
        pairs[i][0] = (uint8_t)((high & (0xc0 | byte >> 6)) | (~high & byte));
        pairs[i][1] = (uint8_t)(0x80 | (byte & 0x3f));
    }
}

static int encode(const uint8_t *from, size_t n, uint8_t *to, size_t *made, Err *err)
{
    uint8_t pairs[BLOCK][2];
    size_t count = 0;
    spell_characters(from, n, pairs);
#pragma GCC unroll 8
    for (size_t i = 0; i < n; i++) {
        memcpy(to + count, pairs[i], 2);
        count += 1 + (from[i] >> 7);
    }
    *made = count;
    return 0;
}

static int convert_range(const Latin1 *l, Convert convert, uint8_t *to, size_t len, uint64_t off,
                         Err *err)
{
    uint8_t in[BLOCK + 1], out[2 * BLOCK];
    for (size_t block = block_holding(l, off); len; block++) {
        uint64_t at = (uint64_t)block * BLOCK, left = l->base.len - at;
        size_t n = MIN(left, (uint64_t)BLOCK), made;
        in[n] = 0;
        TRY(blob_read(l->base.blob, in, MIN(left, sizeof in), l->base.off + at, err));
        TRY(convert(in, n, out, &made, err));
        if (made != l->before[block + 1] - l->before[block])
            return FAIL(err, ESTALE, "an array changed while it was read");
        size_t skip = off - l->before[block], take = MIN(len, made - skip);
        memcpy(to, out + skip, take);
        to += take;
        off += take;
        len -= take;
    }
    return 0;
}

typedef struct {
    uint64_t *before;
    bool decoding;
} Indexer;

/* How many bytes have just `wanted` among the bits of `mask`. */
VECTORIZED static size_t count_bytes(const uint8_t *block, size_t n, uint8_t mask, uint8_t wanted)
{
    uint16_t count = 0;
    for (size_t i = 0; i < n; i++)
        count += (block[i] & mask) == wanted;
    return count;
}

static int index_chunk(void *context, void *bytes, size_t len, uint64_t at, Err *err)
{
    const Indexer *indexer = context;
    for (size_t done = 0; done < len; done += BLOCK) {
        const uint8_t *block = (uint8_t *)bytes + done;
        size_t n = MIN(len - done, (size_t)BLOCK);
        uint64_t *before = indexer->before + (at + done) / BLOCK;
        before[1] = before[0] + (indexer->decoding ? n - count_bytes(block, n, 0xc0, 0x80)
                                                   : n + count_bytes(block, n, 0x80, 0x80));
    }
    return 0;
}

static int count_chunk(void *size, void *bytes, size_t len, uint64_t at, Err *err)
{
    for (size_t done = 0; done < len; done += BLOCK) {
        size_t n = MIN(len - done, (size_t)BLOCK);
        *(uint64_t *)size += n - count_bytes((uint8_t *)bytes + done, n, 0xc0, 0x80);
    }
    return 0;
}

int latin1_length(Span text, uint64_t *size, Err *err)
{
    *size = 0;
    return blob_scan(text, count_chunk, size, err);
}

static int index_text(Latin1 *l, Err *err)
{
    uint64_t *before = calloc(block_count(l) + 1, sizeof *before);
    if (!before)
        return FAIL_MEMORY(err);
    int rc = blob_scan(l->base, index_chunk, &(Indexer){before, true}, err);
    if (rc == 0 && before[block_count(l)] != l->blob.size)
        rc = DAMAGED(err, "an array holds %" PRIu64 " bytes, where %" PRIu64 " were expected",
                     before[block_count(l)], l->blob.size);
    if (rc == 0)
        l->before = before;
    else
        free(before);
    return rc;
}

static int decoder_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    Latin1 *l = (Latin1 *)blob;
    pthread_mutex_lock(&l->lock);
    int rc = l->before ? 0 : index_text(l, err);
    pthread_mutex_unlock(&l->lock);
    return rc < 0 ? rc : convert_range(l, decode, to, len, off, err);
}

static void decoder_free(void *decoder)
{
    free(((Latin1 *)decoder)->before);
}

Blob *latin1_decoder(Arena *arena, Span text, uint64_t size)
{
    static const BlobOps ops = {.read = decoder_read};
    Latin1 *l = NEW(arena, Latin1);
    *l = (Latin1){{&ops, size}, text, NULL, PTHREAD_MUTEX_INITIALIZER};
    arena_defer(arena, decoder_free, l);
    return &l->blob;
}

static int encoder_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    return convert_range((Latin1 *)blob, encode, to, len, off, err);
}

int latin1_encoder(Arena *arena, Blob *bytes, Blob **out, Err *err)
{
    static const BlobOps ops = {.read = encoder_read};
    Latin1 *l = NEW(arena, Latin1);
    l->base = blob_whole(bytes);
    l->before = NEW_ARRAY(arena, uint64_t, block_count(l) + 1);
    TRY(blob_scan(l->base, index_chunk, &(Indexer){l->before, false}, err));
    l->blob = (Blob){&ops, l->before[block_count(l)]};
    *out = &l->blob;
    return 0;
}
