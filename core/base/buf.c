#include "core/base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void buf_reserve(Buf *buf, size_t n)
{
    if (buf->failed || (buf->at && n < buf->cap - buf->n))
        return;
    size_t cap = MAX(2 * buf->cap, buf->n + n + 32);
    char *at = buf->arena ? arena_alloc(buf->arena, cap, 1) : realloc(buf->at, cap);
    if ((buf->failed = !at))
        return;
    if (buf->arena && buf->at)
        memcpy(at, buf->at, buf->n);
    at[buf->n] = '\0';
    buf->at = at;
    buf->cap = cap;
}

/* Lengthens by `n` bytes and returns them, or NULL. */
static inline char *extend(Buf *buf, size_t n)
{
    if (!buf->at || n >= buf->cap - buf->n)
        buf_reserve(buf, n);
    if (buf->failed)
        return NULL;
    buf->n += n;
    buf->at[buf->n] = '\0';
    return buf->at + buf->n - n;
}

void buf_add(Buf *buf, const void *bytes, size_t n)
{
    char *to = extend(buf, n);
    if (to && n)
        memcpy(to, bytes, n);
}

void buf_fill(Buf *buf, int byte, size_t n)
{
    char *to = extend(buf, n);
    if (to)
        memset(to, byte, n);
}

void buf_le(Buf *buf, uint64_t value, size_t width)
{
    buf_add(buf, &value, width);
}

void buf_printf(Buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t n = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *to = extend(buf, n);
    if (!to)
        return;
    va_start(args, format);
    vsnprintf(to, n + 1, format, args);
    va_end(args);
}

void buf_cut(Buf *buf, size_t n)
{
    if (n < buf->n)
        buf->at[buf->n = n] = '\0';
}

void buf_free(Buf *buf)
{
    if (!buf->arena)
        free(buf->at);
    *buf = (Buf){.arena = buf->arena};
}
