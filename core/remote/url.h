/* The text of addresses. Except for url_shown() and url_hide_secrets(), the functions need libcurl
 * to be loaded. */
#ifndef CKPTFS_REMOTE_URL_H
#define CKPTFS_REMOTE_URL_H

#include "core/base/buf.h"

/* A path as it may be shown. An address loses its password and its query, which may be secrets, and
 * the slashes at its end. Any other path is given back as it is. */
const char *url_shown(Arena *arena, const char *typed);

/* Appends a message, with three dots for the password and the query of any address in it. An
 * address may have been typed where a name or a pattern belongs, and so be in a message as it was
 * typed. */
void url_hide_secrets(Buf *out, const char *message);

/* Appends the text percent-encoded. */
void url_add_text(Buf *url, Str text);
/* Like url_add_text(), but leaves slashes as they are. */
void url_add_path(Buf *url, const char *path);
Str url_decode(Arena *arena, Str text);

/* Whether two URLs have the same scheme, host and port. */
bool url_same_origin(const char *a, const char *b);
/* Whether the path of `folder` is that of `url` with a slash after it. */
bool url_adds_slash(const char *url, const char *folder);

#endif
