#include "core/base/json_loose.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

enum { ESCAPE = 6, LONGEST_NUMBER = 63 };

/* 1 for the escape of a high surrogate, 2 for that of a low one, and 0 for any other text. */
static int surrogate(Str s)
{
    if (s.n < ESCAPE || !str_starts(s, "\\u") || (s.at[2] | ' ') != 'd' ||
        !isxdigit((uint8_t)s.at[4]) || !isxdigit((uint8_t)s.at[5]))
        return 0;
    return char_in(s.at[3], "89abAB") ? 1 : char_in(s.at[3], "cdefCDEF") ? 2 : 0;
}

/* Gives the length of the token that `rest` starts with, and fills `out` if the token is loose. */
static size_t within_string(LooseText *l, Str rest, Looseness *out)
{
    size_t n = 0;
    while (n < rest.n && (uint8_t)rest.at[n] >= ' ' && rest.at[n] != '"' && rest.at[n] != '\'' &&
           rest.at[n] != '\\')
        n++;
    if (n)
        return n;
    char c = rest.at[0];
    if (c == '\\' && surrogate(rest)) {
        if (surrogate(rest) == 1 && surrogate(str_from(rest, ESCAPE)) == 2)
            return ESCAPE + ESCAPE;
        /* Half of a pair passes as the three bytes that Python's "surrogatepass" makes of it. */
        snprintf(l->room, sizeof l->room, "%.4s", rest.at + 2);
        unsigned long half = strtoul(l->room, NULL, 16);
        snprintf(l->room, sizeof l->room, "\xed%c%c", (int)(0x80 | (half >> 6 & 0x3f)),
                 (int)(0x80 | (half & 0x3f)));
        *out = (Looseness){{rest.at, ESCAPE}, l->room};
        return ESCAPE;
    }
    if (c == '\\') {
        if (str_starts(rest, "\\'"))
            *out = (Looseness){{rest.at, 2}, "'"};
        return MIN(rest.n, (size_t)2);
    }
    if (c == l->quote) {
        l->quote = 0;
        if (c == '\'')
            *out = (Looseness){{rest.at, 1}, "\""};
    } else if (c != '\'' && c) {
        snprintf(l->room, sizeof l->room, "\\u%04x", (uint8_t)c);
        *out = (Looseness){{rest.at, 1}, l->room};
    }
    return 1;
}

/* The length of the comment that `s` starts with, or 0. */
static size_t comment_length(Str s)
{
    const char *close = str_starts(s, "/*") ? "*/" : str_starts(s, "//") ? "\n" : NULL;
    const char *end = close ? memmem(s.at + 2, s.n - 2, close, strlen(close)) : NULL;
    return end ? (size_t)(end - s.at) + strlen(close) : close ? s.n : 0;
}

static bool starts_with_closing(Str s)
{
    while (s.n && ((uint8_t)s.at[0] <= ' ' || (s.at[0] == '/' && comment_length(s))))
        s = str_from(s, MAX(comment_length(s), (size_t)1));
    return s.n && (s.at[0] == ']' || s.at[0] == '}');
}

static bool is_in_word(char c)
{
    return (c >= '0' && c <= '9') || ((c | ' ') >= 'a' && (c | ' ') <= 'z') || c == '-' ||
           c == '+' || c == '.';
}

static bool is_loose_number(Str word)
{
    char copy[LONGEST_NUMBER + 1], *end;
    Str digits = str_from(word, word.at[0] == '-');
    const char *point = memchr(word.at, '.', word.n);
    bool is_standard = digits.n && isdigit((uint8_t)digits.at[0]) &&
                       !(digits.at[0] == '0' && digits.n > 1 && isdigit((uint8_t)digits.at[1])) &&
                       (!point || (point + 1 < word.at + word.n && isdigit((uint8_t)point[1])));
    if (is_standard || word.n > LONGEST_NUMBER)
        return false;
    snprintf(copy, sizeof copy, "%.*s", STR_ARG(word));
    (void)strtod(copy, &end);
    return !*end && !strpbrk(copy, "xX");
}

static void judge_word(Str word, Looseness *out)
{
    static const char *const literals[] = {"true", "false", "null"};
    for (size_t i = 0; word.at[0] > '9' && i < COUNT(literals); i++) {
        if (str_is(word, literals[i]))
            return;
        if (str_is_nocase(word, literals[i]))
            *out = (Looseness){word, literals[i]};
    }
    if (is_loose_number(word))
        *out = (Looseness){word, NULL};
}

/* Like within_string(), for text outside any string. */
static size_t between_strings(LooseText *l, Str rest, Looseness *out)
{
    char c = rest.at[0];
    size_t n = c == '/' ? comment_length(rest) : c == '\v' || c == '\f';
    if (n) {
        *out = (Looseness){{rest.at, n}, " "};
        return n;
    }
    while (n < rest.n && is_in_word(rest.at[n]))
        n++;
    if (n)
        judge_word((Str){rest.at, n}, out);
    if (c == '"' || c == '\'')
        l->quote = c;
    if (c == '\'')
        *out = (Looseness){{rest.at, 1}, "\""};
    if (c == ',' && l->last != '[' && l->last != '{' && starts_with_closing(str_from(rest, 1)))
        *out = (Looseness){{rest.at, 1}, " "};
    if ((uint8_t)c > ' ')
        l->last = c;
    return MAX(n, (size_t)1);
}

bool json_next_looseness(LooseText *l, Looseness *out)
{
    out->found.n = 0;
    while (l->at < l->text.n && !out->found.n)
        l->at += (l->quote ? within_string : between_strings)(l, str_from(l->text, l->at), out);
    return out->found.n;
}
