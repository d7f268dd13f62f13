#include "core/remote/url.h"

#include "core/base/path.h"
#include "core/remote/libraries.h"

#include <ctype.h>

const char *url_shown(Arena *arena, const char *typed)
{
    if (!path_is_address(typed))
        return typed;
    Buf shown = {.arena = arena};
    const char *rest = strstr(typed, "://") + strlen("://");
    for (const char *c = typed; c < rest; c++)
        buf_byte(&shown, tolower((uint8_t)*c));
    const char *sign = memrchr(rest, '@', strcspn(rest, "/"));
    rest = sign ? sign + 1 : rest;
    /* Only the web has queries. In a key or a repository, these two signs are part of a name. */
    size_t n = strcspn(rest, str_starts(buf_view(&shown), "http") ? "?#" : "");
    while (n && rest[n - 1] == '/')
        n--;
    buf_add(&shown, rest, n);
    return shown.at;
}

void url_hide_secrets(Buf *out, const char *message)
{
    for (const char *mark; (mark = strstr(message, ":/"));) {
        const char *host = mark + 1 + strspn(mark + 1, "/"), *end = host + strcspn(host, "' "),
                   *sign = memrchr(host, '@', strcspn(host, "/' ")),
                   *query = memchr(host, '?', (size_t)(end - host));
        query = query && memchr(query, '=', (size_t)(end - query)) ? query : NULL;
        buf_add(out, message, (size_t)(host - message));
        buf_puts(out, sign ? "..." : "");
        host = sign ? sign : host;
        buf_add(out, host, (size_t)((query && query > host ? query : end) - host));
        buf_puts(out, query && query > host ? "?..." : "");
        message = end;
    }
    buf_puts(out, message);
}

void url_add_text(Buf *url, Str text)
{
    char *encoded = text.n ? curl.easy_escape(NULL, text.at, (int)text.n) : NULL;
    url->failed |= text.n && !encoded;
    buf_puts(url, encoded ? encoded : "");
    curl.free(encoded);
}

void url_add_path(Buf *url, const char *path)
{
    while (*path) {
        Str name = {path, strcspn(path, "/")};
        bool slash = path[name.n];
        url_add_text(url, name);
        buf_puts(url, slash ? "/" : "");
        path += name.n + slash;
    }
}

Str url_decode(Arena *arena, Str text)
{
    int n = 0;
    char *decoded = curl.easy_unescape(NULL, text.n ? text.at : "", (int)text.n, &n);
    if (!decoded)
        arena_exhausted();
    arena_defer(arena, curl.free, decoded);
    return (Str){decoded, (size_t)n};
}

/* The caller frees the part with curl.free(). It is NULL if the text is no URL. */
static char *part_of(const char *text, CURLUPart which)
{
    CURLU *url = curl.url();
    char *part = NULL;
    if (url && curl.url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK)
        curl.url_get(url, which, &part, CURLU_DEFAULT_PORT);
    curl.url_cleanup(url);
    return part;
}

/* Whether the part `which` of `b` is the same part of `a` followed by `more`. */
static bool part_follows(const char *a, const char *b, CURLUPart which, const char *more)
{
    char *x = part_of(a, which), *y = part_of(b, which);
    bool follows = x && y && strncasecmp(x, y, strlen(x)) == 0 && strcmp(y + strlen(x), more) == 0;
    curl.free(x);
    curl.free(y);
    return follows;
}

bool url_same_origin(const char *a, const char *b)
{
    return part_follows(a, b, CURLUPART_SCHEME, "") && part_follows(a, b, CURLUPART_HOST, "") &&
           part_follows(a, b, CURLUPART_PORT, "");
}

bool url_adds_slash(const char *url, const char *folder)
{
    return part_follows(url, folder, CURLUPART_PATH, "/");
}
