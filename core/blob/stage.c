#include "core/blob/stage.h"

#include "core/base/limit.h"

#include <stdlib.h>

static Span stage_under(Blob *blob, uint64_t off)
{
    Stage *stage = (Stage *)blob;
    size_t i = ranges_seek(&stage->written, off);
    uint64_t next = i < stage->written.n ? stage->written.at[i].start : blob->size;
    if (next <= off)
        return spill_locate(&stage->spill, off, stage->written.at[i].end - off);
    if (off < stage->base_len)
        return (Span){stage->base, off, MIN(next, stage->base_len) - off};
    return (Span){blob_zeros(), 0, next - off};
}

Stage *stage_new(Blob *base)
{
    static const BlobOps ops = {.under = stage_under};
    uint64_t size = base ? base->size : 0;
    Stage *stage = malloc(sizeof *stage);
    if (stage)
        *stage = (Stage){.blob = {&ops, size}, .base = base, .base_len = size};
    return stage;
}

void stage_free(void *stage)
{
    for (Stage *s = stage; s; s = s->next)
        spill_retire(&s->spill);
    for (Stage *s = stage, *next; s; s = next) {
        next = s->next;
        spill_free(&s->spill);
        ranges_free(&s->written);
        free(s);
    }
}

int stage_put(Stage *stage, const void *from, size_t len, uint64_t off, Err *err)
{
    if (len && !within(off, len, LARGEST_TENSOR))
        return FAIL(err, EFBIG, "a file cannot be larger than 64 TiB");
    return spill_write(&stage->spill, from, len, off, err);
}

int stage_mark(Stage *stage, Range range, Err *err)
{
    TRY(ranges_add(&stage->written, range.start, range.end, err));
    if (range.start < range.end)
        stage->blob.size = MAX(stage->blob.size, range.end);
    return 0;
}

int stage_write(Stage *stage, const void *from, size_t len, uint64_t off, Err *err)
{
    TRY(stage_put(stage, from, len, off, err));
    return stage_mark(stage, (Range){off, off + len}, err);
}

typedef struct {
    Stage *stage;
    uint64_t off;
} Target;

static int put_chunk(void *context, void *bytes, size_t len, uint64_t at, Err *err)
{
    const Target *target = context;
    return stage_put(target->stage, bytes, len, target->off + at, err);
}

int stage_copy(Stage *stage, Span from, uint64_t off, Err *err)
{
    TRY(blob_scan_ahead(from, put_chunk, &(Target){stage, off}, err));
    return stage_mark(stage, (Range){off, off + from.len}, err);
}

void stage_truncate(Stage *stage, uint64_t size)
{
    ranges_clip(&stage->written, size);
    stage->base_len = MIN(stage->base_len, size);
    stage->blob.size = size;
}

int stage_put_unwritten(Stage *stage, Range range, Err *err)
{
    for (uint64_t at = range.start; at < range.end;) {
        Span span = stage_under(&stage->blob, at);
        span.len = MIN(span.len, range.end - at);
        if (!ranges_count(&stage->written, at, at + 1))
            TRY(blob_scan(span, put_chunk, &(Target){stage, at}, err));
        at += span.len;
    }
    return 0;
}

uint64_t stage_holes(const Stage *stage)
{
    uint64_t start = stage->base_len, end = stage->blob.size;
    return end - start - ranges_count(&stage->written, start, end);
}
