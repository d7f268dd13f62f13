/* Bytes under construction, always followed by a NUL.
 *
 * A zeroed Buf uses the heap: a failed allocation sets `failed` and later additions do nothing,
 * so a caller checks once, at the end. A Buf with `arena` set grows there and needs no freeing. */
#ifndef CKPTFS_BUF_H
#define CKPTFS_BUF_H

#include "core/base/arena.h"

typedef struct {
    char *at;
    size_t n, cap;
    Arena *arena;
    bool failed;
} Buf;

void buf_add(Buf *buf, const void *bytes, size_t n);
void buf_fill(Buf *buf, int byte, size_t n);
void buf_le(Buf *buf, uint64_t value, size_t width);
void buf_printf(Buf *buf, const char *format, ...) PRINTF(2, 3);
/* Makes room for `n` more bytes, so that a long text is not copied as it grows. */
void buf_reserve(Buf *buf, size_t n);
/* Shortens to `n` bytes. */
void buf_cut(Buf *buf, size_t n);
void buf_free(Buf *buf);

static inline void buf_str(Buf *buf, Str s)
{
    buf_add(buf, s.at, s.n);
}
static inline void buf_puts(Buf *buf, const char *s)
{
    buf_add(buf, s, strlen(s));
}
static inline void buf_byte(Buf *buf, int byte)
{
    buf_fill(buf, byte, 1);
}
static inline const char *buf_text(const Buf *buf)
{
    return buf->at ? buf->at : "";
}
static inline Str buf_view(const Buf *buf)
{
    return (Str){buf_text(buf), buf->n};
}

#endif
