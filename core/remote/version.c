#include "core/remote/version.h"

#include <ctype.h>
#include <stdlib.h>

int version_fail_ranges(const Call *call, Err *err)
{
    const char *type = http_header(call, "Content-Type");
    if (type && strcasestr(type, "text/html"))
        return FAIL(err, EIO, "it is a web page; give the address of the file itself");
    return FAIL(err, EIO, "the server does not send ranges of a file, so download the file first");
}

/* Takes a number, and the sign that must follow it. */
static bool take_number(const char **text, char sign, uint64_t *number)
{
    char *after;
    if (!isdigit((uint8_t) * *text))
        return false;
    *number = strtoull(*text, &after, 10);
    *text = after + (*after != '\0');
    return *after == sign && *number < INT64_MAX;
}

static int read_range(const Call *call, Version *out, Range *body, Err *err)
{
    const char *text = http_header(call, "Content-Range");
    text =
        text && strncasecmp(text, "bytes ", strlen("bytes ")) == 0 ? text + strlen("bytes ") : "";
    if (!take_number(&text, '-', &body->start) || !take_number(&text, '/', &body->end) ||
        !take_number(&text, '\0', &out->size) || body->start != call->from ||
        body->end++ < body->start || body->end > out->size)
        return FAIL(err, EIO, "the server's answer is not the range that was asked for");
    return 0;
}

int version_read(const Call *call, Version *out, Range *body, Err *err)
{
    curl_off_t length = -1;
    const char *header = http_header(call, "Last-Modified");
    *out = (Version){.mtime = header ? MAX(curl.getdate(header, NULL), 0) : 0};
    if ((header = http_header(call, "ETag")) && strlen(header) <= LONGEST_ETAG)
        memcpy(out->etag, header, strlen(header));
    /* Only an empty file has no first byte. No other range is asked for past a file's end. */
    if (call->status == 416) {
        *out = (Version){0};
        *body = (Range){0};
        return 0;
    }
    if (call->status == 206)
        return read_range(call, out, body, err);
    curl.easy_getinfo(call->connection, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    out->size = length < 0 ? SIZE_UNKNOWN : (uint64_t)length;
    *body = (Range){0, out->size};
    /* Some servers answer so when the range is all of the file. */
    bool is_asked_for = call->from == 0 && out->size <= call->to;
    return length > HEAD_SIZE && !is_asked_for ? version_fail_ranges(call, err) : 0;
}

/* Lists, caches and compression each spell one ETag in their own way. */
static Str bare(const char *etag)
{
    etag += str_starts(str(etag), "W/") ? strlen("W/") : 0;
    etag += *etag == '"';
    return (Str){etag, strcspn(etag, "\"")};
}

bool version_confirm(Version *pinned, const Version *now, bool is_frozen)
{
    bool same = *pinned->etag && *now->etag   ? str_eq(bare(pinned->etag), bare(now->etag))
                : pinned->mtime && now->mtime ? pinned->mtime == now->mtime
                                              : is_frozen || !(*pinned->etag || pinned->mtime);
    if (!same || (now->size != SIZE_UNKNOWN && now->size != pinned->size))
        return false;
    if (*now->etag)
        memcpy(pinned->etag, now->etag, sizeof now->etag);
    pinned->mtime = pinned->mtime ? pinned->mtime : now->mtime;
    return true;
}

const char *version_condition(const Version *version)
{
    return *version->etag == '"' ? version->etag : NULL;
}
