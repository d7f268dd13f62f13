#include "core/blob/spill.h"

#include "core/base/file.h"
#include "core/blob/background.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { UNSHARED_FILES = 16, FIRST_EXTENT_BITS = 16 };
/* A file takes no new spill once it reaches this far, as its room is never used twice. */
static const uint64_t FULL = 1ULL << 36;

typedef struct SpillFile {
    Blob blob;
    int fd;
    uint64_t end;
    size_t active, retired; /* the spills that lie in it */
} SpillFile;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards these, and each file's counts */
static SpillFile *newest;
static size_t open_files;

const char *spill_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/var/tmp";
}

static int file_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    if (read_fully(((SpillFile *)blob)->fd, to, len, off) < 0)
        return FAIL_ERRNO(err, "cannot read a temporary file in '%s'", spill_folder());
    return 0;
}

static int file_descriptor(Blob *blob)
{
    return ((SpillFile *)blob)->fd;
}

static int open_file(Err *err)
{
    static const BlobOps ops = {.read = file_read, .descriptor = file_descriptor, .literal = true};
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/ckptfs-XXXXXX", spill_folder());
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return FAIL_ERRNO(err, "cannot make a temporary file in '%s' (set TMPDIR)", spill_folder());
    unlink(path);
    if (!(newest = malloc(sizeof *newest))) {
        close(fd);
        return FAIL_MEMORY(err);
    }
    *newest = (SpillFile){.blob = {&ops, UINT64_MAX}, .fd = fd};
    open_files++;
    return 0;
}

static size_t extent_of(uint64_t off)
{
    return off >> FIRST_EXTENT_BITS ? 64 - (size_t)__builtin_clzll(off) - FIRST_EXTENT_BITS : 0;
}

/* The offset in the spill at which an extent ends. */
static uint64_t extent_limit(size_t extent)
{
    return 1ULL << (FIRST_EXTENT_BITS + extent);
}

static uint64_t extent_size(size_t extent)
{
    return extent_limit(extent ? extent - 1 : 0);
}

static uint64_t place_of(const Spill *spill, uint64_t off)
{
    return spill->extent_end[extent_of(off)] - (extent_limit(extent_of(off)) - off);
}

static int reserve(Spill *spill, size_t extent, Err *err)
{
    int rc = 0;
    pthread_mutex_lock(&lock);
    if (!spill->file && (!newest || open_files < UNSHARED_FILES || newest->end >= FULL))
        rc = open_file(err);
    if (rc == 0 && !spill->file)
        (spill->file = newest)->active++;
    if (rc == 0)
        spill->extent_end[extent] = spill->file->end += extent_size(extent);
    pthread_mutex_unlock(&lock);
    return rc;
}

int spill_write(Spill *spill, const void *from, size_t len, uint64_t off, Err *err)
{
    for (size_t extent = extent_of(off); len && extent <= extent_of(off + len - 1); extent++)
        if (!spill->extent_end[extent])
            TRY(reserve(spill, extent, err));
    for (size_t done = 0; done < len;) {
        Span span = spill_locate(spill, off + done, len - done);
        if (write_fully(spill->file->fd, (const char *)from + done, span.len, span.off) < 0)
            return FAIL_ERRNO(err, "cannot write a temporary file in '%s' (set TMPDIR)",
                              spill_folder());
        done += span.len;
    }
    return 0;
}

Span spill_locate(const Spill *spill, uint64_t off, uint64_t len)
{
    size_t last = extent_of(off);
    while (extent_limit(last) < off + len &&
           spill->extent_end[last + 1] == spill->extent_end[last] + extent_size(last + 1))
        last++;
    return (Span){&spill->file->blob, place_of(spill, off), MIN(len, extent_limit(last) - off)};
}

void spill_retire(Spill *spill)
{
    if (!spill->file)
        return;
    pthread_mutex_lock(&lock);
    spill->file->retired++;
    if (--spill->file->active == 0 && spill->file == newest)
        newest = NULL;
    pthread_mutex_unlock(&lock);
}

void spill_free(Spill *spill)
{
    SpillFile *file = spill->file;
    if (!file)
        return;
    pthread_mutex_lock(&lock);
    bool file_lasts = file->active;
    pthread_mutex_unlock(&lock);
    for (size_t extent = 0; file_lasts && extent < SPILL_EXTENTS; extent++)
        if (spill->extent_end[extent])
            fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                      (off_t)(spill->extent_end[extent] - extent_size(extent)),
                      (off_t)extent_size(extent));
    pthread_mutex_lock(&lock);
    bool last = --file->retired == 0 && !file->active;
    open_files -= last;
    pthread_mutex_unlock(&lock);
    if (last) {
        background_close(file->fd);
        free(file);
    }
    *spill = (Spill){0};
}
