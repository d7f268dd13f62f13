#include "core/base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

size_t utf8_length(Str s)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *p = (const uint8_t *)s.at;
    if (s.n == 0 || p[0] < 0x80)
        return s.n != 0;
    size_t n = p[0] >= 0xf0 ? 4 : p[0] >= 0xe0 ? 3 : 2;
    if (p[0] < 0xc0 || p[0] > 0xf4 || n > s.n)
        return 0;
    uint32_t code = p[0] & (0x7fU >> n);
    for (size_t i = 1; i < n; i++) {
        if ((p[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (p[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= smallest[n] && code <= 0x10ffff && !surrogate ? n : 0;
}

bool utf8_valid(Str s)
{
    for (size_t n; (n = utf8_length(s));)
        s = str_from(s, n);
    return s.n == 0;
}

static bool is_control(uint8_t byte)
{
    return byte < 0x20 || byte == 0x7f;
}

void name_encode(Buf *out, Str key)
{
    enum { HASH_SUFFIX = 18 };
    size_t start = out->n, cut = start;
    bool dots = str_is(key, ".") || str_is(key, "..");
    if (key.n == 0)
        buf_byte(out, '%');
    for (Str rest = key; rest.n && out->n - start <= LONGEST_NAME;) {
        uint8_t byte = (uint8_t)rest.at[0];
        size_t n = utf8_length(rest);
        if (n == 0 || dots || byte == '%' || byte == '/' || is_control(byte))
            buf_printf(out, "%%%02X", byte);
        else
            buf_add(out, rest.at, n);
        rest = str_from(rest, n ? n : 1);
        if (out->n - start <= LONGEST_NAME - HASH_SUFFIX)
            cut = out->n;
    }
    if (out->n - start > LONGEST_NAME) {
        buf_cut(out, cut);
        buf_printf(out, "%%~%016" PRIx64, (uint64_t)XXH3_64bits(key.at, key.n));
    }
}

/* Appends `s` with each `lead` that two hex digits follow replaced by their byte. */
static void decode_hex(Buf *out, Str s, const char *lead)
{
    size_t n = strlen(lead);
    while (s.n) {
        if (s.n >= n + 2 && str_starts(s, lead) && isxdigit((uint8_t)s.at[n]) &&
            isxdigit((uint8_t)s.at[n + 1])) {
            char digits[] = {s.at[n], s.at[n + 1], '\0'};
            buf_byte(out, (int)strtol(digits, NULL, 16));
            s = str_from(s, n + 2);
        } else {
            buf_byte(out, s.at[0]);
            s = str_from(s, 1);
        }
    }
}

bool name_decode(Buf *out, Str name)
{
    size_t start = out->n;
    if (!str_is(name, "%"))
        decode_hex(out, name, "%");
    Buf again = {0};
    name_encode(&again, str_from(buf_view(out), start));
    bool same = str_eq(buf_view(&again), name);
    buf_free(&again);
    return same;
}

void text_escape(Buf *out, Str s)
{
    while (s.n) {
        uint8_t byte = (uint8_t)s.at[0];
        size_t n = utf8_length(s);
        bool c1_control = n == 2 && byte == 0xc2 && (uint8_t)s.at[1] < 0xa0;
        if (n == 0 || is_control(byte) || c1_control) {
            buf_printf(out, "\\x%02x", byte);
            n = 1;
        } else {
            buf_add(out, s.at, n);
        }
        s = str_from(s, n);
    }
}

void text_line(Buf *out, Str s)
{
    text_escape(out, s);
    buf_byte(out, '\n');
}

void text_line_after(Buf *out, const char *start, Str s)
{
    buf_puts(out, start);
    text_line(out, s);
}

void text_unescape(Buf *out, Str s)
{
    decode_hex(out, s, "\\x");
}

Str text_trim(Str s)
{
    if (str_starts(s, "\xef\xbb\xbf"))
        s = str_from(s, 3);
    while (s.n && isspace((uint8_t)s.at[0]))
        s = str_from(s, 1);
    while (s.n && isspace((uint8_t)s.at[s.n - 1]))
        s.n--;
    return s;
}

Str text_token(Str *rest, const char *separators)
{
    while (rest->n && char_in(rest->at[0], separators))
        *rest = str_from(*rest, 1);
    Str token = {rest->at, 0};
    while (token.n < rest->n && !char_in(rest->at[token.n], separators))
        token.n++;
    *rest = str_from(*rest, token.n);
    return token;
}

Str text_lower(Arena *arena, Str s)
{
    char *lower = arena_copy(arena, s.at, s.n);
    for (size_t i = 0; i < s.n; i++)
        lower[i] = (char)tolower((uint8_t)lower[i]);
    return (Str){lower, s.n};
}
