/* One GET, with its redirects and its retries. Any number of threads may use one client. */
#ifndef CKPTFS_REMOTE_HTTP_H
#define CKPTFS_REMOTE_HTTP_H

#include "core/remote/client.h"

enum { LONGEST_COMPLAINT = 1024 };

struct Call {
    Client *client;
    const char *what; /* the address that messages name */
    const char *url;
    /* Where the URL's redirects last led, or NULL. The call tries that first, and brings it up to
     * date. It is on the heap. */
    char *shortcut;
    const char *etag;  /* the ETag that the file must have, or NULL */
    uint64_t from, to; /* the range, unless `to` is 0. A retry asks from where `from` then is. */

    /* Sees the headers of each answer that is a success, or that says the range is not there. */
    int (*begin)(Call *call, Err *err);
    int (*take)(Call *call, const char *bytes, size_t n, Err *err);
    /* This is asked often. If it fails, the call ends with that failure. */
    int (*go_on)(Call *call, int64_t silence, Err *err);

    /* The fields below describe the answer in hand. */
    CURL *connection;
    long status;
    char complaint[LONGEST_COMPLAINT + 1]; /* how the body of a refusal starts */
};

/* Fails with ENOENT or EACCES as the server says, and with EISDIR if the server shows that the URL
 * is a folder. It uses no arena. */
int http_get(Call *call, Err *err);
/* A header of the answer in hand, or NULL. It lasts until the next header is asked for. */
const char *http_header(const Call *call, const char *name);
/* The failure for a file that is no longer the version that was opened. */
int http_fail_stale(const char *what, Err *err);

#endif
