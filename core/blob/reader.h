/* The bounds-checked cursor through which parsers read a blob from front to back. It reads ahead
 * a little, and less after each skip, so walking headers leaves the data between them unread. */
#ifndef CKPTFS_READER_H
#define CKPTFS_READER_H

#include "core/blob/blob.h"

typedef struct {
    Blob *blob;
    uint64_t pos;
    bool ran_out; /* something was expected after the end */
    uint64_t window_at;
    size_t window_len;
    char window[1 << 14];
} Reader;

void reader_start(Reader *reader, Blob *blob, uint64_t pos);

static inline uint64_t reader_left(const Reader *reader)
{
    return reader->pos < reader->blob->size ? reader->blob->size - reader->pos : 0;
}

/* Each fails if the blob ends first, saying where it ends and that `what` was expected. */
int reader_skip(Reader *reader, uint64_t len, const char *what, Err *err);
int reader_bytes(Reader *reader, void *to, size_t len, const char *what, Err *err);
int reader_le(Reader *reader, size_t width, uint64_t *value, const char *what, Err *err);
int reader_str(Reader *reader, Arena *arena, uint64_t len, Str *out, const char *what, Err *err);

#endif
