#include "core/remote/version.h"

#include "core/base/map.h"
#include "core/base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static bool is_page(const Call *call)
{
    const char *type = http_header(call, "Content-Type");
    return type && strcasestr(type, "text/html");
}

/* Lists, caches and compression each spell one ETag in their own way. */
static Str bare(Str etag)
{
    etag = str_from(etag, str_starts(etag, "W/") ? strlen("W/") : 0);
    return str_starts(etag, "\"") && str_ends(etag, "\"") && etag.n > 1
               ? (Str){etag.at + 1, etag.n - 2}
               : etag;
}

/* An ETag that is too long to keep is replaced by its hash. */
void version_set_etag(Version *version, const char *etag)
{
    Str text = text_trim(str(etag ? etag : ""));
    if (text.n > LONGEST_ETAG)
        snprintf(version->etag, sizeof version->etag, "%" PRIx64, map_hash(bare(text)));
    else
        *(char *)mempcpy(version->etag, text.at, bare(text).n ? text.n : 0) = '\0';
}

int version_fail_ranges(const Call *call, Err *err)
{
    if (is_page(call))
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
    out->is_page = is_page(call);
    version_set_etag(out, http_header(call, "ETag"));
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
    /* Some servers answer with 200 when the range is all of the file. */
    bool is_asked_for = call->from == 0 && out->size <= call->to;
    return length > HEAD_SIZE && !is_asked_for ? version_fail_ranges(call, err) : 0;
}

bool version_confirm(Version *pinned, const Version *now, bool is_frozen)
{
    bool same = *pinned->etag && *now->etag ? str_eq(bare(str(pinned->etag)), bare(str(now->etag)))
                : pinned->mtime && now->mtime ? pinned->mtime == now->mtime
                                              : is_frozen || !(*pinned->etag || pinned->mtime);
    if (!same || (now->size != SIZE_UNKNOWN && now->size != pinned->size))
        return false;
    if (*now->etag)
        memcpy(pinned->etag, now->etag, sizeof now->etag);
    pinned->is_page = now->is_page;
    pinned->mtime = pinned->mtime ? pinned->mtime : now->mtime;
    return true;
}

const char *version_condition(const Version *version)
{
    return *version->etag == '"' ? version->etag : NULL;
}
