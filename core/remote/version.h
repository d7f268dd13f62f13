/* What an answer says about the file that it is from. A file is pinned to the version that was seen
 * first, and every later answer must show the same one before a byte of it is used. */
#ifndef CKPTFS_REMOTE_VERSION_H
#define CKPTFS_REMOTE_VERSION_H

#include "core/base/ranges.h"
#include "core/remote/http.h"

/* HEAD_SIZE bytes of a file are fetched when it is opened. A server that ignores ranges will do for
 * a file that is no larger. */
enum { HEAD_SIZE = 256 * 1024, LONGEST_ETAG = 255 };
#define SIZE_UNKNOWN UINT64_MAX

typedef struct {
    uint64_t size;
    time_t mtime;                /* or 0 */
    char etag[LONGEST_ETAG + 1]; /* or empty */
    bool is_page;                /* the server says that it is HTML */
} Version;

void version_set_etag(Version *version, const char *etag);
/* Reads the version from an answer to a range, and which bytes of the file its body has. The size
 * is SIZE_UNKNOWN if the body is all of the file, and does not say how long it is. */
int version_read(const Call *call, Version *out, Range *body, Err *err);
int version_fail_ranges(const Call *call, Err *err);
/* Whether `now` is the pinned version. If so, `pinned` gains from `now` what it lacks. An answer
 * that leaves out the ETag or date that identifies the pinned version counts as another version,
 * unless the file cannot change. */
bool version_confirm(Version *pinned, const Version *now, bool is_frozen);
/* The ETag to send as a condition, or NULL. */
const char *version_condition(const Version *version);

#endif
