#include "core/blob/inflate.h"

#include "core/blob/stage.h"

#include <inttypes.h>
#include <pthread.h>
#include <zlib.h>

enum { STEP = 1 << 16 };

typedef struct {
    Blob blob;
    Span deflated;
    pthread_mutex_t lock; /* guards the rest */
    Stage *done;          /* the bytes inflated so far; NULL before the first read */
    z_stream stream;
} Inflated;

static void reset(void *inflated)
{
    Inflated *f = inflated;
    if (f->stream.state)
        inflateEnd(&f->stream);
    stage_free(f->done);
    f->done = NULL;
    f->stream = (z_stream){0};
}

static int step(Inflated *f, Err *err)
{
    uint8_t in[STEP / 4], out[STEP];
    size_t len = MIN(f->deflated.len - f->stream.total_in, sizeof in);
    size_t room = MIN(f->blob.size - f->done->blob.size, sizeof out);
    TRY(blob_read(f->deflated.blob, in, len, f->deflated.off + f->stream.total_in, err));
    f->stream.next_in = in;
    f->stream.avail_in = (uInt)len;
    f->stream.next_out = out;
    f->stream.avail_out = (uInt)room;
    int status = inflate(&f->stream, Z_SYNC_FLUSH);
    size_t made = room - f->stream.avail_out;
    f->stream.next_in = f->stream.next_out = NULL;
    if (status == Z_MEM_ERROR)
        return FAIL_MEMORY(err);
    if (status != Z_OK && !(status == Z_STREAM_END && made))
        return DAMAGED(err, "deflated data breaks off after %lu of its %" PRIu64 " bytes",
                       f->stream.total_out, f->blob.size);
    return stage_write(f->done, out, made, f->done->blob.size, err);
}

static int reach(Inflated *f, uint64_t end, Err *err)
{
    if (!f->done && (!(f->done = stage_new(NULL)) || inflateInit2(&f->stream, -MAX_WBITS) != Z_OK))
        return FAIL_MEMORY(err);
    if (f->done->blob.size == 0 && end >= STEP)
        blob_is_reading(f->deflated);
    while (f->done->blob.size < end)
        TRY(step(f, err));
    if (f->done->blob.size == f->blob.size && f->stream.state)
        inflateEnd(&f->stream);
    return 0;
}

static int inflated_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    Inflated *f = (Inflated *)blob;
    pthread_mutex_lock(&f->lock);
    int rc = reach(f, off + len, err);
    if (rc == 0)
        rc = blob_read(&f->done->blob, to, len, off, err);
    else
        reset(f);
    pthread_mutex_unlock(&f->lock);
    return rc;
}

static void inflated_will_read(Span span)
{
    blob_will_read(((Inflated *)span.blob)->deflated);
}

Blob *blob_inflated(Arena *arena, Span deflated, uint64_t size)
{
    static const BlobOps ops = {.read = inflated_read, .will_read = inflated_will_read};
    Inflated *f = NEW(arena, Inflated);
    *f = (Inflated){{&ops, size}, deflated, .lock = PTHREAD_MUTEX_INITIALIZER};
    arena_defer(arena, reset, f);
    return &f->blob;
}
