#include "core/blob/unzstd.h"

#include "core/base/limit.h"
#include "core/blob/stage.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/queue.h>
#include <zstd.h>

typedef struct Unpacked {
    Blob blob;
    Span packed;
    Stage *content; /* NULL unless it is in the queue */
    TAILQ_ENTRY(Unpacked) queue;
} Unpacked;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards these, and each `content` */
static TAILQ_HEAD(, Unpacked) by_age = TAILQ_HEAD_INITIALIZER(by_age);
static uint64_t held;

static void give_up(Unpacked *u)
{
    if (!u->content)
        return;
    TAILQ_REMOVE(&by_age, u, queue);
    held -= u->content->blob.size;
    stage_free(u->content);
    u->content = NULL;
}

typedef struct {
    ZSTD_DStream *stream;
    Stage *out;
    uint64_t most;
    size_t wanted; /* 0 once a frame is whole */
} Unpacker;

static int unpack_chunk(void *context, void *bytes, size_t len, uint64_t at, Err *err)
{
    Unpacker *u = context;
    char made[1 << 16];
    ZSTD_inBuffer in = {bytes, len, 0};
    for (bool full = false; in.pos < in.size || (full && u->wanted);) {
        ZSTD_outBuffer out = {made, sizeof made, 0};
        u->wanted = ZSTD_decompressStream(u->stream, &out, &in);
        if (ZSTD_isError(u->wanted))
            return DAMAGED(err, "its zstd stream is damaged: %s", ZSTD_getErrorName(u->wanted));
        if (!within(u->out->blob.size, out.pos, u->most))
            return FAIL(err, EFBIG, "its zstd stream unpacks to more than %" PRIu64 " bytes",
                        u->most);
        TRY(stage_write(u->out, made, out.pos, u->out->blob.size, err));
        full = out.pos == out.size;
    }
    return 0;
}

static int unpack(Unpacked *blob, uint64_t most, Err *err)
{
    Unpacker u = {ZSTD_createDStream(), stage_new(NULL), most, 1};
    while (held > MOST_UNPACKED)
        give_up(TAILQ_FIRST(&by_age));
    int rc = u.stream && u.out ? blob_scan(blob->packed, unpack_chunk, &u, err) : FAIL_MEMORY(err);
    ZSTD_freeDStream(u.stream);
    if (rc == 0 && u.wanted)
        rc = DAMAGED(err, "its zstd stream is cut short");
    if (rc < 0) {
        stage_free(u.out);
        return rc;
    }
    blob->content = u.out;
    held += u.out->blob.size;
    TAILQ_INSERT_TAIL(&by_age, blob, queue);
    return 0;
}

static int unpacked_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    Unpacked *u = (Unpacked *)blob;
    pthread_mutex_lock(&lock);
    int rc = u->content ? 0 : unpack(u, blob->size, err);
    if (rc == 0)
        rc = blob_read(&u->content->blob, to, len, off, err);
    pthread_mutex_unlock(&lock);
    return rc;
}

static void release(void *unpacked)
{
    pthread_mutex_lock(&lock);
    give_up(unpacked);
    pthread_mutex_unlock(&lock);
}

int blob_unzstd(Arena *arena, Span packed, uint64_t most, Blob **out, Err *err)
{
    static const BlobOps ops = {.read = unpacked_read};
    Unpacked *u = arena_copy(arena, &(Unpacked){.blob.ops = &ops, .packed = packed}, sizeof *u);
    arena_defer(arena, release, u);
    pthread_mutex_lock(&lock);
    int rc = unpack(u, most, err);
    u->blob.size = rc == 0 ? u->content->blob.size : 0;
    pthread_mutex_unlock(&lock);
    *out = &u->blob;
    return rc;
}
