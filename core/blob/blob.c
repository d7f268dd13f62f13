#include "core/blob/blob.h"

#include "core/base/workers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

enum { MORE_THAN_A_HEADER = 4096 };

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

void blob_will_read(Span span)
{
    const BlobOps *ops = span.blob->ops;
    if (!span.len || !within(span.off, span.len, span.blob->size))
        return;
    if (ops->will_read)
        ops->will_read(span);
    for (uint64_t at = 0; !ops->will_read && ops->under && at < span.len;) {
        Span below = ops->under(span.blob, span.off + at);
        if (!below.blob || !below.len)
            break;
        at += below.len = MIN(below.len, span.len - at);
        blob_will_read(below);
    }
}

void blob_is_reading(Span span)
{
    span = blob_resolve(span);
    if (span.len && span.blob->ops->is_reading)
        span.blob->ops->is_reading(span);
}

bool blob_is_remote(Blob *blob)
{
    return blob_resolve(blob_whole(blob)).blob->ops->is_reading;
}

/* `read` is where the byte of `blob` at `off` lies. Reads near a slice's start may come out of
 * order, so they all speak of the whole slice. */
static void note_extent(Blob *blob, uint64_t off, Span read)
{
    enum { NEAR_START = CHUNK / 2 };
    Span whole = blob_resolve(blob_whole(blob));
    if (off < NEAR_START && whole.blob == read.blob && whole.off + off == read.off &&
        off < whole.len)
        blob_is_reading(whole);
    else
        blob_is_reading((Span){blob, off, blob->size - off});
}

bool blob_lies_in(Blob *blob, const Blob *base, Span *place)
{
    *place = blob_whole(blob);
    while (place->len && place->blob != base) {
        Span below =
            place->blob->ops->under ? place->blob->ops->under(place->blob, place->off) : (Span){0};
        if (!below.blob || below.len < place->len)
            return false;
        *place = (Span){below.blob, below.off, place->len};
    }
    return true;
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
        bool is_whole_file = span.blob->ops->descriptor && blob->size == span.blob->size;
        if (span.blob->ops->is_reading && len >= MORE_THAN_A_HEADER && !is_whole_file)
            note_extent(blob, off + done, span);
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

typedef struct {
    Span span;
    ChunkVisitor visit;
    void *context;
} Scan;

static int read_chunk(void *scan, size_t step, void *room, Err *err)
{
    Span chunk = span_chunk(((Scan *)scan)->span, step);
    return blob_read(chunk.blob, room, chunk.len, chunk.off, err);
}

static int visit_chunk(void *scan, size_t step, void *room, Err *err)
{
    const Scan *s = scan;
    return s->visit(s->context, room, span_chunk(s->span, step).len, step * CHUNK, err);
}

int blob_scan_ahead(Span span, ChunkVisitor visit, void *context, Err *err)
{
    return workers_relay(&(Relay){span_chunks(span), MIN(span.len, (uint64_t)CHUNK), read_chunk,
                                  visit_chunk, &(Scan){span, visit, context}},
                         err);
}

static int chunk_differs(void *spans, size_t step, void *room, Err *err)
{
    Span ours = span_chunk(((Span *)spans)[0], step), other = span_chunk(((Span *)spans)[1], step);
    char theirs[1 << 16];
    TRY(blob_read(ours.blob, room, ours.len, ours.off, err));
    for (size_t done = 0; done < ours.len; done += sizeof theirs) {
        size_t n = MIN(ours.len - done, sizeof theirs);
        TRY(blob_read(other.blob, theirs, n, other.off + done, err));
        if (memcmp((char *)room + done, theirs, n) != 0)
            return 1;
    }
    return 0;
}

int blob_equal(Span a, Span b, Err *err)
{
    Relay relay = {span_chunks(a), MIN(a.len, (uint64_t)CHUNK), chunk_differs, NULL,
                   (Span[]){a, b}};
    int rc = a.len == b.len ? workers_relay(&relay, err) : 1;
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
    int rc = blob_scan_ahead(span, hash_chunk, state, err);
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
