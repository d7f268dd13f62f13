/* Bytes that are not committed yet: a blob that can be written and truncated like a file.
 *
 * What is written goes to a nameless file in $TMPDIR, or else /var/tmp. The rest is read from a
 * base blob, as far as no truncation has cut that off; bytes that are neither are holes, and read
 * as zeros. The owner keeps writers and readers apart. */
#ifndef CKPTFS_STAGE_H
#define CKPTFS_STAGE_H

#include "core/base/ranges.h"
#include "core/blob/blob.h"

/* A nameless temporary file. */
typedef struct {
    Blob blob;
    int fd;
} Spill;

typedef struct {
    Blob blob;
    Blob *base;        /* borrowed; the owner may swap in another with the same bytes */
    uint64_t base_len; /* how much of the base still shows */
    Ranges written;
    Spill spill;
} Stage;

/* `base` may be NULL. Returns NULL if memory runs out. */
Stage *stage_new(Blob *base);
/* Takes NULL too. The argument is void so that it can be deferred. */
void stage_free(void *stage);

int stage_write(Stage *stage, const void *from, size_t len, uint64_t off, Err *err);
int stage_copy(Stage *stage, Span from, uint64_t off, Err *err);
void stage_truncate(Stage *stage, uint64_t size);
/* Copies in what shows of the base, which is not needed afterwards. */
int stage_detach(Stage *stage, Err *err);

uint64_t stage_holes(const Stage *stage);
/* Counts the holes as written. */
int stage_fill_holes(Stage *stage, Err *err);

#endif
