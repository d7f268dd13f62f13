/* Bytes that are not committed yet: a blob that can be written and truncated like a file.
 *
 * What is written goes to a spill. The rest is read from a base blob, as far as no truncation has
 * cut that off; bytes that are neither are holes, and read as zeros. The owner keeps readers away
 * from every call that changes a stage, but for stage_put() and stage_put_unwritten(). */
#ifndef CKPTFS_STAGE_H
#define CKPTFS_STAGE_H

#include "core/base/ranges.h"
#include "core/blob/spill.h"

typedef struct Stage {
    Blob blob;
    Blob *base;        /* borrowed; the owner may swap in another with the same bytes */
    uint64_t base_len; /* how much of the base still shows */
    Ranges written;
    Spill spill;
    struct Stage *next; /* for an owner that frees many at once */
} Stage;

/* `base` may be NULL. Returns NULL if memory runs out. */
Stage *stage_new(Blob *base);
/* Frees a stage, which may be NULL, and those that follow it through `next`. The argument is void
 * so that the call can be deferred. */
void stage_free(void *stage);

int stage_write(Stage *stage, const void *from, size_t len, uint64_t off, Err *err);
int stage_copy(Stage *stage, Span from, uint64_t off, Err *err);
void stage_truncate(Stage *stage, uint64_t size);

/* Stores bytes without counting them as written, which stage_mark() then does. A write is split in
 * this way so that readers need not wait for the disk. */
int stage_put(Stage *stage, const void *from, size_t len, uint64_t off, Err *err);
/* Like stage_put(), but stores what the unwritten parts of the range read as now. */
int stage_put_unwritten(Stage *stage, Range range, Err *err);
/* Counts a range that has been put as written. */
int stage_mark(Stage *stage, Range range, Err *err);

uint64_t stage_holes(const Stage *stage);

#endif
