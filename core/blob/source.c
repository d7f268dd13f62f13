#include "core/blob/source.h"

#include "core/base/clock.h"
#include "core/base/file.h"
#include "core/base/path.h"
#include "core/blob/background.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Files are dated by a clock that lags by up to this many milliseconds. */
enum { CLOCK_TICK = 10 };

static _Atomic uint64_t generation, descriptors_kept;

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

/* Shared storage answers stat() from memory, and may date a file anew on its first read. */
static int stat_afresh(int fd, const char *path, struct stat *st)
{
    struct statx ignored;
    if (!*path)
        read_fully(fd, &ignored, 1, 0);
    statx(fd, path, AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &ignored);
    return fstatat(fd, path, st, AT_EMPTY_PATH);
}

static bool on_fuse(const Source *source)
{
    struct statfs fs;
    return statfs(source->real, &fs) == 0 && fs.f_type == FUSE_SUPER_MAGIC;
}

/* Object storage behind FUSE may number a file by its name, and date our own commit anew once it
 * has uploaded it. There a file is told by its size, and by times that are known to be ours. */
static bool same_object(const Source *source, const struct stat *now)
{
    const struct stat *seen = &source->seen;
    int64_t mtime = milliseconds(now->st_mtim);
    bool ours =
        same_time(now->st_mtim, now->st_ctim) && mtime >= source->began && mtime <= source->ended;
    return now->st_nlink == seen->st_nlink && now->st_size == seen->st_size &&
           (ours ||
            (same_time(now->st_mtim, seen->st_mtim) && same_time(now->st_ctim, seen->st_ctim))) &&
           on_fuse(source);
}

/* Checks that the file is unchanged: through `fd`, or by its name if `fd` is -1. */
static int check(Source *source, int fd, Err *err)
{
    struct stat now;
    pthread_mutex_lock(&source->lock);
    bool fresh = source->state != SOURCE_STEADY;
    if (!fresh && (fd < 0 ? stat_afresh(AT_FDCWD, source->path, &now) : fstat(fd, &now)) == 0) {
        fresh = now.st_dev == source->seen.st_dev &&
                ((now.st_ino == source->seen.st_ino && same_content(&source->seen, &now)) ||
                 same_object(source, &now));
        if (fresh)
            source->seen = now;
    }
    pthread_mutex_unlock(&source->lock);
    return fresh
               ? 0
               : FAIL(err, ESTALE, "'%s' was changed by another program%s", path_name(source->path),
                      on_fuse(source) ? ", or dated anew by its storage; mount it again" : "");
}

/* Gives the source's own descriptor, or else a new one, for give_back(). */
static int borrow(const Source *source)
{
    int own = source->fd;
    return own >= 0 ? own : open(source->real, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static void give_back(Source *source, int fd, bool keep)
{
    int none = -1;
    if (fd < 0 || fd == source->fd)
        return;
    if (keep && atomic_compare_exchange_strong(&source->fd, &none, fd))
        descriptors_kept++;
    else
        close(fd);
}

static bool may_keep_another(void)
{
    struct rlimit files;
    return getrlimit(RLIMIT_NOFILE, &files) < 0 || descriptors_kept < files.rlim_cur / 2;
}

/* Call this after the read, so that a commit cannot begin in between. */
static int check_not_condemned(Source *source, uint64_t off, size_t len, Err *err)
{
    enum { PAUSE_MICROSECONDS = 1000 };
    pthread_mutex_lock(&source->lock);
    bool condemned =
             source->state != SOURCE_STEADY && ranges_count(&source->condemned, off, off + len),
         abandoned = source->state == SOURCE_ABANDONED;
    pthread_mutex_unlock(&source->lock);
    if (!condemned)
        return 0;
    if (abandoned)
        return FAIL(err, EIO, "a commit that failed midway may have overwritten these bytes");
    usleep(PAUSE_MICROSECONDS);
    return FAIL(err, ERESTART, "a commit is overwriting these bytes");
}

static int read_runs(Span first, size_t count, uint64_t stride, char *to, size_t pitch, Err *err)
{
    Source *source = (Source *)first.blob;
    int fd = borrow(source), rc = 0;
    for (size_t i = 0; i < count && rc == 0; i++)
        if (fd < 0 || read_fully(fd, to + i * pitch, first.len, first.off + i * stride) < 0)
            rc = FAIL_ERRNO(err, "cannot read '%s'", path_name(source->path));
    int stale = check(source, fd, err);
    give_back(source, fd, !stale && fd != source->fd && may_keep_another());
    TRY(stale ? stale
              : check_not_condemned(source, first.off, (count - 1) * stride + first.len, err));
    return rc;
}

static int source_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    Source *source = (Source *)blob;
    return source->remote ? source->remote->ops->read(source->remote, to, len, off, err)
                          : read_runs((Span){blob, off, len}, 1, 0, to, 0, err);
}

int source_read_runs(Span first, size_t count, uint64_t stride, char *to, size_t pitch, Err *err)
{
    Span all = {first.blob, first.off, (count - 1) * stride + first.len};
    if (within(all.off, all.len, all.blob->size)) {
        Span place = blob_resolve(all);
        const Source *source = source_beneath(place);
        if (source && !source->remote && place.len == all.len)
            return read_runs((Span){place.blob, place.off, first.len}, count, stride, to, pitch,
                             err);
    }
    for (size_t i = 0; i < count; i++)
        TRY(blob_read(first.blob, to + i * pitch, first.len, first.off + i * stride, err));
    return 0;
}

int source_pin(Source *source, Err *err)
{
    if (source->stand_in || source->remote || source->fd >= 0)
        return 0;
    int fd = borrow(source);
    int rc = fd < 0 ? FAIL_ERRNO(err, "cannot open '%s'", source->path) : check(source, fd, err);
    give_back(source, fd, rc == 0);
    return rc;
}

/* Takes the source's descriptor from it, if it has one. */
static int surrender(Source *source)
{
    int fd = atomic_exchange(&source->fd, -1);
    descriptors_kept -= fd >= 0;
    return fd;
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
    background_close(surrender(s));
    ranges_free(&s->condemned);
    pthread_mutex_destroy(&s->lock);
}

static Source *source_new(Arena *arena, const char *path)
{
    static const BlobOps ops = {
        .read = source_read, .under = source_under, .descriptor = source_descriptor};
    Source *source = NEW(arena, Source);
    *source = (Source){.blob.ops = &ops, .fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    source->path = arena_str(arena, str(path)).at;
    source->real = path_real(arena, path);
    arena_defer(arena, source_close, source);
    return source;
}

static int take_size(Source *source, Source **out, Err *err)
{
    if (!S_ISREG(source->seen.st_mode))
        return FAIL(err, ENOEXEC, "'%s' is not a regular file", source->path);
    source->blob.size = (uint64_t)source->seen.st_size;
    *out = source;
    return 0;
}

int source_open(Arena *arena, const char *path, Source **out, Err *err)
{
    Source *source = source_new(arena, path);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int rc = fd < 0 || stat_afresh(fd, "", &source->seen) < 0
                 ? FAIL_ERRNO(err, "cannot open '%s'", path)
                 : take_size(source, out, err);
    give_back(source, fd, may_keep_another());
    return rc;
}

int source_open_later(Arena *arena, const char *path, Source **out, Err *err)
{
    Source *source = source_new(arena, path);
    return stat_afresh(AT_FDCWD, path, &source->seen) < 0
               ? FAIL_ERRNO(err, "cannot open '%s'", path)
               : take_size(source, out, err);
}

Source *source_stand_in(Arena *arena, const char *path, Blob *content, const struct stat *like)
{
    Source *source = source_new(arena, path);
    source->stand_in = content;
    source->blob.size = content->size;
    source->seen = *like;
    return source;
}

static void remote_will_read(Span span)
{
    blob_will_read((Span){((Source *)span.blob)->remote, span.off, span.len});
}

static void remote_is_reading(Span span)
{
    blob_is_reading((Span){((Source *)span.blob)->remote, span.off, span.len});
}

Source *source_remote(Arena *arena, const char *path, Blob *bytes, const struct stat *like)
{
    static const BlobOps ops = {.read = source_read,
                                .descriptor = source_descriptor,
                                .will_read = remote_will_read,
                                .is_reading = remote_is_reading};
    Source *source = source_new(arena, path);
    source->blob = (Blob){&ops, bytes->size};
    source->remote = bytes;
    source->seen = *like;
    return source;
}

void source_adopt(Source *source, int fd)
{
    background_close(surrender(source));
    source->stand_in = NULL;
    give_back(source, fd, true);
    source_end_commit(source);
}

void source_succeed(Source *source, Source *old)
{
    source_adopt(source, surrender(old));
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

void source_read_ahead(Source *source, uint64_t off, uint64_t len)
{
    enum { STEP = 2 * CHUNK, FURTHEST = 4 * STEP };
    pthread_mutex_lock(&source->lock);
    /* The kernel's requests overtake each other a little. */
    if (off + CHUNK < source->run.end || off > source->run.end + CHUNK)
        source->run = (Range){off, source->fetched = off};
    source->run.end = MAX(source->run.end, off + len);
    uint64_t from = MAX(source->fetched, source->run.end),
             reach = MIN(source->run.end - MIN(source->run.start, off), (uint64_t)FURTHEST);
    bool due = from < source->blob.size && from + STEP <= source->run.end + reach;
    if (due)
        source->fetched = from + STEP;
    pthread_mutex_unlock(&source->lock);
    if (due && !source->remote)
        background_fetch(source->fd, from, STEP);
}

/* A lease makes whoever opens the file for writing wait. It tells us of them by a signal, here one
 * that is ignored. */
bool source_hold(Source *source)
{
    Err ignored;
    pthread_mutex_lock(&source->lock);
    bool held = source->state == SOURCE_STEADY &&
                (source->holders ? fcntl(source->fd, F_GETLEASE) == F_RDLCK
                                 : fcntl(source->fd, F_SETSIG, SIGURG) == 0 &&
                                       fcntl(source->fd, F_SETLEASE, F_RDLCK) == 0);
    source->holders += held;
    pthread_mutex_unlock(&source->lock);
    if (held && !(held = check(source, source->fd, &ignored) == 0))
        source_let_go(source);
    return held;
}

void source_let_go(Source *source)
{
    pthread_mutex_lock(&source->lock);
    if (--source->holders == 0)
        fcntl(source->fd, F_SETLEASE, F_UNLCK);
    pthread_mutex_unlock(&source->lock);
}

/* A write lease is refused while the file is open elsewhere. It does not see other machines, nor on
 * an overlay a mapping whose descriptor is closed, and network storage may refuse it for no cause.
 */
SourceUse source_use(Source *source)
{
    struct statfs fs;
    int fd = borrow(source);
    pthread_mutex_lock(&source->lock);
    bool leased = fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0,
         refused = !leased && errno == EAGAIN;
    if (leased)
        fcntl(fd, F_SETLEASE, source->holders ? F_RDLCK : F_UNLCK);
    pthread_mutex_unlock(&source->lock);
    give_back(source, fd, false);
    switch (statfs(source->real, &fs) == 0 ? (uint32_t)fs.f_type : NFS_SUPER_MAGIC) {
    case NFS_SUPER_MAGIC:
    case CIFS_SUPER_MAGIC:
    case SMB2_SUPER_MAGIC:
    case CEPH_SUPER_MAGIC:
    case V9FS_MAGIC:
        return USE_UNKNOWN;
    case FUSE_SUPER_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
        return refused ? USED_BY_OTHERS : USE_UNKNOWN;
    default:
        return leased ? USED_BY_US : refused ? USED_BY_OTHERS : USE_UNKNOWN;
    }
}

int source_check(Source *source, Err *err)
{
    if (source->remote)
        return source_read(&source->blob, NULL, 0, 0, err);
    return source->stand_in ? 0 : check(source, -1, err);
}

uint64_t source_generation(void)
{
    return generation;
}

void source_begin_commit(Source *source)
{
    pthread_mutex_lock(&source->lock);
    source->state = SOURCE_COMMITTING;
    source->began = clock_read(CLOCK_REALTIME) - CLOCK_TICK;
    pthread_mutex_unlock(&source->lock);
}

void source_abandon_commit(Source *source)
{
    pthread_mutex_lock(&source->lock);
    source->state = SOURCE_ABANDONED;
    pthread_mutex_unlock(&source->lock);
}

void source_condemn(Source *source, Ranges ranges)
{
    pthread_mutex_lock(&source->lock);
    ranges_free(&source->condemned);
    source->condemned = ranges;
    pthread_mutex_unlock(&source->lock);
}

void source_end_commit(Source *source)
{
    pthread_mutex_lock(&source->lock);
    if (source->fd >= 0)
        stat_afresh(source->fd, "", &source->seen);
    else if (!source->stand_in)
        stat_afresh(AT_FDCWD, source->real, &source->seen);
    source->state = SOURCE_STEADY;
    ranges_free(&source->condemned);
    source->ended = source->began ? clock_read(CLOCK_REALTIME) : 0;
    generation++;
    pthread_mutex_unlock(&source->lock);
}
