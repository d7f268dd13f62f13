#include "core/blob/reader.h"

#include <inttypes.h>

enum { SMALLEST_WINDOW = 256 };

void reader_start(Reader *reader, Blob *blob, uint64_t pos)
{
    reader->blob = blob;
    reader->pos = pos;
    reader->ran_out = false;
    reader->window_at = reader->window_len = 0;
}

static int need(Reader *reader, uint64_t len, const char *what, Err *err)
{
    if (within(reader->pos, len, reader->blob->size))
        return 0;
    reader->ran_out = true;
    return DAMAGED(err,
                   "it ends at byte %" PRIu64 ", but %s was expected to take %" PRIu64
                   " bytes from byte %" PRIu64,
                   reader->blob->size, what, len, reader->pos);
}

int reader_skip(Reader *reader, uint64_t len, const char *what, Err *err)
{
    TRY(need(reader, len, what, err));
    reader->pos += len;
    return 0;
}

int reader_bytes(Reader *reader, void *to, size_t len, const char *what, Err *err)
{
    TRY(need(reader, len, what, err));
    uint64_t pos = reader->pos;
    reader->pos += len;
    if (len > sizeof reader->window / 2)
        return blob_read(reader->blob, to, len, pos, err);
    if (pos < reader->window_at || !within(pos - reader->window_at, len, reader->window_len)) {
        bool skipped = pos > reader->window_at + reader->window_len + SMALLEST_WINDOW;
        size_t size = skipped ? 0 : MIN(2 * reader->window_len, sizeof reader->window);
        size = MIN(MAX(size, len + SMALLEST_WINDOW), reader->blob->size - pos);
        reader->window_len = 0;
        TRY(blob_read(reader->blob, reader->window, size, pos, err));
        reader->window_at = pos;
        reader->window_len = size;
    }
    memcpy(to, reader->window + (pos - reader->window_at), len);
    return 0;
}

int reader_le(Reader *reader, size_t width, uint64_t *value, const char *what, Err *err)
{
    *value = 0;
    return reader_bytes(reader, value, width, what, err);
}

int reader_str(Reader *reader, Arena *arena, uint64_t len, Str *out, const char *what, Err *err)
{
    TRY(need(reader, len, what, err));
    char *bytes = arena_alloc(arena, len + 1, 1);
    *out = (Str){bytes, len};
    return reader_bytes(reader, bytes, len, what, err);
}
