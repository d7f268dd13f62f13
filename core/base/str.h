/* Borrowed runs of bytes, and little-endian integers within them. */
#ifndef CKPTFS_STR_H
#define CKPTFS_STR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "ckptfs needs a little-endian machine");
_Static_assert(sizeof(size_t) == 8, "ckptfs needs a 64-bit machine");

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* May hold NUL and need not end in one. A zeroed Str is empty. */
typedef struct {
    const char *at;
    size_t n;
} Str;

/* The arguments for "%.*s", cut to a length that leaves room for the rest of a message. */
#define STR_ARG(s) (int)MIN((s).n, (size_t)300), (s).at ? (s).at : ""
/* The arguments for "%.*s" in a key, a path or a value, which must not be cut. */
#define STR_WHOLE(s) (int)(s).n, (s).at ? (s).at : ""

static inline Str str(const char *s)
{
    return (Str){s, strlen(s)};
}
static inline Str str_from(Str s, size_t start)
{
    return start ? (Str){s.at + start, s.n - start} : s;
}

/* Byte order, as strcmp gives. */
static inline int str_cmp(Str a, Str b)
{
    int order = a.n && b.n ? memcmp(a.at, b.at, MIN(a.n, b.n)) : 0;
    return order ? order : (a.n > b.n) - (a.n < b.n);
}

static inline bool str_eq(Str a, Str b)
{
    return a.n == b.n && str_cmp(a, b) == 0;
}
static inline bool str_is(Str a, const char *b)
{
    return str_eq(a, str(b));
}

static inline bool str_is_nocase(Str a, const char *b)
{
    return a.n == strlen(b) && (a.n == 0 || strncasecmp(a.at, b, a.n) == 0);
}

static inline bool str_starts(Str s, const char *prefix)
{
    size_t n = strlen(prefix);
    return s.n >= n && str_is((Str){s.at, n}, prefix);
}

static inline bool str_ends(Str s, const char *suffix)
{
    size_t n = strlen(suffix);
    return s.n >= n && str_is(str_from(s, s.n - n), suffix);
}

static inline bool str_ends_nocase(Str s, const char *suffix)
{
    size_t n = strlen(suffix);
    return s.n >= n && str_is_nocase(str_from(s, s.n - n), suffix);
}

static inline uint64_t load_le(const void *from, size_t width)
{
    uint64_t value = 0;
    memcpy(&value, from, width);
    return value;
}

static inline int64_t load_le_signed(const void *from, size_t width)
{
    uint64_t sign = 1ULL << (8 * width - 1);
    return (int64_t)((load_le(from, width) ^ sign) - sign);
}

static inline void store_le(void *to, uint64_t value, size_t width)
{
    memcpy(to, &value, width);
}

/* Whether [off, off + len) lies within `size`, without overflow. */
static inline bool within(uint64_t off, uint64_t len, uint64_t size)
{
    return off <= size && len <= size - off;
}

static inline bool char_in(char c, const char *set)
{
    return c && strchr(set, c);
}

#endif
