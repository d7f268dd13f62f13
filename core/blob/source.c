#include "core/blob/source.h"

#include "core/base/path.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

static _Atomic uint64_t generation;

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* A new ctime betrays a writer that put the mtime back. Only a backup made with ln explains one. */
static bool same_content(const struct stat *seen, const struct stat *now)
{
    bool explained = seen->st_nlink != now->st_nlink;
    return now->st_nlink > 0 && seen->st_size == now->st_size &&
           same_time(seen->st_mtim, now->st_mtim) &&
           (explained || same_time(seen->st_ctim, now->st_ctim));
}

static int check(Source *source, bool by_name, Err *err)
{
    struct stat now;
    pthread_mutex_lock(&source->lock);
    bool fresh = source->committing;
    if (!fresh && (by_name ? stat(source->path, &now) : fstat(source->fd, &now)) == 0) {
        fresh = now.st_dev == source->seen.st_dev && now.st_ino == source->seen.st_ino &&
                same_content(&source->seen, &now);
        if (fresh)
            source->seen = now;
    }
    pthread_mutex_unlock(&source->lock);
    return fresh
               ? 0
               : FAIL(err, ESTALE, "'%s' was changed by another program", path_name(source->path));
}

static int source_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    Source *source = (Source *)blob;
    int rc = 0;
    if (read_fully(source->fd, to, len, off) < 0)
        rc = FAIL_ERRNO(err, "cannot read '%s'", path_name(source->path));
    TRY(check(source, false, err));
    return rc;
}

static Span source_under(Blob *blob, uint64_t off)
{
    return (Span){((Source *)blob)->stand_in, off, blob->size - off};
}

static int source_descriptor(Blob *blob)
{
    return ((Source *)blob)->fd;
}

static void source_close(void *source)
{
    Source *s = source;
    if (s->fd >= 0)
        close(s->fd);
    pthread_mutex_destroy(&s->lock);
}

static Source *source_new(Arena *arena, const char *path)
{
    static const BlobOps ops = {source_read, source_under, source_descriptor, false};
    Source *source = NEW(arena, Source);
    *source = (Source){.blob.ops = &ops, .fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    source->path = arena_str(arena, str(path)).at;
    source->real = path_real(arena, path);
    arena_defer(arena, source_close, source);
    return source;
}

int source_open(Arena *arena, const char *path, Source **out, Err *err)
{
    Source *source = source_new(arena, path);
    source->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (source->fd < 0 || fstat(source->fd, &source->seen) < 0)
        return FAIL_ERRNO(err, "cannot open '%s'", path);
    if (!S_ISREG(source->seen.st_mode))
        return FAIL(err, ENOEXEC, "'%s' is not a regular file", path);
    source->blob.size = (uint64_t)source->seen.st_size;
    *out = source;
    return 0;
}

Source *source_stand_in(Arena *arena, const char *path, Blob *content, const struct stat *like)
{
    Source *source = source_new(arena, path);
    source->stand_in = content;
    source->blob.size = content->size;
    source->seen = *like;
    return source;
}

void source_adopt(Source *source, int fd)
{
    if (source->fd >= 0)
        close(source->fd);
    source->stand_in = NULL;
    source->fd = fd;
    source_end_commit(source);
}

struct stat source_stat(Source *source)
{
    pthread_mutex_lock(&source->lock);
    struct stat seen = source->seen;
    pthread_mutex_unlock(&source->lock);
    return seen;
}

Source *source_beneath(Span span)
{
    Blob *leaf = blob_resolve(span).blob;
    return leaf->ops->read == source_read ? (Source *)leaf : NULL;
}

int source_check(Source *source, Err *err)
{
    return source->stand_in ? 0 : check(source, true, err);
}

uint64_t source_generation(void)
{
    return generation;
}

void source_begin_commit(Source *source)
{
    pthread_mutex_lock(&source->lock);
    source->committing = true;
    pthread_mutex_unlock(&source->lock);
}

void source_end_commit(Source *source)
{
    pthread_mutex_lock(&source->lock);
    if (source->fd >= 0)
        fstat(source->fd, &source->seen);
    source->committing = false;
    generation++;
    pthread_mutex_unlock(&source->lock);
}
