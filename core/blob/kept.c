#include "core/blob/kept.h"

#include "core/base/limit.h"

#include <pthread.h>
#include <sys/queue.h>

typedef struct Kept {
    Blob blob;
    Maker make;
    Span from;
    pthread_mutex_t making; /* held by the one thread that makes the content */
    Stage *content;         /* NULL unless it is in the queue */
    TAILQ_ENTRY(Kept) queue;
} Kept;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards these, and each `content` */
static TAILQ_HEAD(, Kept) by_age = TAILQ_HEAD_INITIALIZER(by_age);
static uint64_t held;

static void give_up(Kept *k)
{
    if (!k->content)
        return;
    TAILQ_REMOVE(&by_age, k, queue);
    held -= k->content->blob.size;
    stage_free(k->content);
    k->content = NULL;
}

/* The caller holds `lock`. It is released while the content is made, which may take long, and may
 * read other kept blobs. */
static int have_content(Kept *k, uint64_t most, Err *err)
{
    if (k->content)
        return 0;
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&k->making);
    pthread_mutex_lock(&lock);
    int rc = 0;
    if (!k->content) {
        while (held > MOST_KEPT)
            give_up(TAILQ_FIRST(&by_age));
        pthread_mutex_unlock(&lock);
        Stage *content = stage_new(NULL);
        rc = content ? k->make(k->from, most, content, err) : FAIL_MEMORY(err);
        if (rc < 0)
            stage_free(content);
        pthread_mutex_lock(&lock);
        k->content = rc < 0 ? NULL : content;
        if (k->content) {
            held += content->blob.size;
            TAILQ_INSERT_TAIL(&by_age, k, queue);
        }
    }
    pthread_mutex_unlock(&k->making);
    return rc;
}

static int kept_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    Kept *k = (Kept *)blob;
    pthread_mutex_lock(&lock);
    int rc = have_content(k, blob->size, err);
    if (rc == 0)
        rc = blob_read(&k->content->blob, to, len, off, err);
    pthread_mutex_unlock(&lock);
    return rc;
}

static void kept_will_read(Span span)
{
    blob_will_read(((Kept *)span.blob)->from);
}

static void release(void *kept)
{
    pthread_mutex_lock(&lock);
    give_up(kept);
    pthread_mutex_unlock(&lock);
}

static Kept *kept_new(Arena *arena, Maker make, Span from)
{
    static const BlobOps ops = {.read = kept_read, .will_read = kept_will_read};
    Kept *k = arena_copy(
        arena,
        &(Kept){.blob.ops = &ops, .make = make, .from = from, .making = PTHREAD_MUTEX_INITIALIZER},
        sizeof *k);
    arena_defer(arena, release, k);
    return k;
}

int blob_kept(Arena *arena, Maker make, Span from, uint64_t most, Blob **out, Err *err)
{
    Kept *k = kept_new(arena, make, from);
    pthread_mutex_lock(&lock);
    int rc = have_content(k, most, err);
    k->blob.size = rc == 0 ? k->content->blob.size : 0;
    pthread_mutex_unlock(&lock);
    *out = &k->blob;
    return rc;
}

static int copy(Span from, uint64_t most, Stage *out, Err *err)
{
    return stage_copy(out, from, 0, err);
}

Blob *blob_kept_copy(Arena *arena, Span from)
{
    Kept *k = kept_new(arena, copy, from);
    k->blob.size = from.len;
    return &k->blob;
}
