#include "core/blob/stage.h"

#include "core/base/file.h"
#include "core/base/limit.h"
#include "core/blob/errand.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *spill_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/var/tmp";
}

static int spill_open(Spill *spill, Err *err)
{
    if (spill->fd >= 0)
        return 0;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/ckptfs-XXXXXX", spill_folder());
    spill->fd = mkostemp(path, O_CLOEXEC);
    if (spill->fd < 0)
        return FAIL_ERRNO(err, "cannot make a temporary file in '%s' (set TMPDIR)", spill_folder());
    unlink(path);
    return 0;
}

static int spill_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    if (read_fully(((Spill *)blob)->fd, to, len, off) < 0)
        return FAIL_ERRNO(err, "cannot read a temporary file in '%s'", spill_folder());
    return 0;
}

static int spill_descriptor(Blob *blob)
{
    return ((Spill *)blob)->fd;
}

static Span stage_under(Blob *blob, uint64_t off)
{
    Stage *stage = (Stage *)blob;
    size_t i = ranges_seek(&stage->written, off);
    uint64_t next = i < stage->written.n ? stage->written.at[i].start : blob->size;
    if (next <= off)
        return (Span){&stage->spill.blob, off, stage->written.at[i].end - off};
    if (off < stage->base_len)
        return (Span){stage->base, off, MIN(next, stage->base_len) - off};
    return (Span){blob_zeros(), 0, next - off};
}

Stage *stage_new(Blob *base)
{
    static const BlobOps ops = {.under = stage_under};
    static const BlobOps spill_ops = {
        .read = spill_read, .descriptor = spill_descriptor, .literal = true};
    uint64_t size = base ? base->size : 0;
    Stage *stage = malloc(sizeof *stage);
    if (stage)
        *stage = (Stage){{&ops, size}, base, size, .spill = {{&spill_ops, UINT64_MAX}, -1}};
    return stage;
}

void stage_free(void *stage)
{
    Stage *s = stage;
    if (!s)
        return;
    errand_close(s->spill.fd);
    ranges_free(&s->written);
    free(s);
}

int stage_write(Stage *stage, const void *from, size_t len, uint64_t off, Err *err)
{
    if (len == 0)
        return 0;
    if (!within(off, len, LARGEST_TENSOR))
        return FAIL(err, EFBIG, "a file cannot be larger than 64 TiB");
    TRY(spill_open(&stage->spill, err));
    if (write_fully(stage->spill.fd, from, len, off) < 0)
        return FAIL_ERRNO(err, "cannot write a temporary file in '%s' (set TMPDIR)",
                          spill_folder());
    TRY(ranges_add(&stage->written, off, off + len, err));
    stage->blob.size = MAX(stage->blob.size, off + len);
    return 0;
}

typedef struct {
    Stage *stage;
    uint64_t off;
} Target;

static int copy_chunk(void *context, void *bytes, size_t len, uint64_t at, Err *err)
{
    const Target *target = context;
    return stage_write(target->stage, bytes, len, target->off + at, err);
}

int stage_copy(Stage *stage, Span from, uint64_t off, Err *err)
{
    return blob_scan(from, copy_chunk, &(Target){stage, off}, err);
}

void stage_truncate(Stage *stage, uint64_t size)
{
    ranges_clip(&stage->written, size);
    stage->base_len = MIN(stage->base_len, size);
    stage->blob.size = size;
}

/* Writes whatever shows in [start, end) and is not written yet. */
static int materialize(Stage *stage, uint64_t start, uint64_t end, Err *err)
{
    while (start < end) {
        Span span = stage_under(&stage->blob, start);
        span.len = MIN(span.len, end - start);
        if (span.blob != &stage->spill.blob)
            TRY(stage_copy(stage, span, start, err));
        start += span.len;
    }
    return 0;
}

int stage_detach(Stage *stage, Err *err)
{
    TRY(materialize(stage, 0, stage->base_len, err));
    stage->base = NULL;
    stage->base_len = 0;
    return 0;
}

uint64_t stage_holes(const Stage *stage)
{
    uint64_t start = stage->base_len, end = stage->blob.size;
    return end - start - ranges_count(&stage->written, start, end);
}

int stage_fill_holes(Stage *stage, Err *err)
{
    return materialize(stage, stage->base_len, stage->blob.size, err);
}
