/* One GET, with its redirects and its retries. Any number of threads may use one client. */
#ifndef CKPTFS_REMOTE_HTTP_H
#define CKPTFS_REMOTE_HTTP_H

#include "core/base/buf.h"
#include "core/remote/libraries.h"

#include <pthread.h>

enum { MOST_CONNECTIONS = 16, LONGEST_COMPLAINT = 1024 };

typedef struct Call Call;
typedef struct Client Client;

struct Client {
    const char *origin;       /* a URL of the only host that gets `headers` and a signature */
    const char *headers[2];   /* whole lines, or NULL */
    const char *scope, *keys; /* for AWS's signature, or NULL */
    const char *authorities;  /* a file of certificates, or NULL for the system's */
    int64_t patience;         /* the milliseconds of silence that are a stall */
    /* Optional: sees each answer of the origin, and may fail the call. */
    int (*hear)(Client *client, const Call *call, Err *err);
    /* Optional: appends what the user can do about an answer that is a refusal. */
    void (*advise)(const Client *client, const Call *call, Buf *advice);

    _Atomic bool has_answered;
    pthread_mutex_t lock; /* guards the idle connections */
    CURL *idle[MOST_CONNECTIONS];
    size_t idle_count;
};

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

/* Reads the environment's settings. The client closes with the arena. */
int client_init(Arena *arena, Client *client, Err *err);
/* The value of the first of these variables that is not empty, without white space around it, or
 * NULL. The names are separated by spaces. */
const char *client_setting(Arena *arena, const char *names);

/* The URL in the first of these variables that is set, or else `usual`, with no slash at its end.
 */
int client_endpoint(Arena *arena, const char *names, const char *usual, const char **out, Err *err);
/* Adds a header for the origin alone. Its value is a secret, which no message shows. */
int client_add_header(Arena *arena, Client *client, const char *start, const char *value, Err *err);

/* Fails with ENOENT or EACCES as the server says, and with EISDIR if the server shows that the URL
 * is a folder. It uses no arena. */
int http_get(Call *call, Err *err);
/* A header of the answer in hand, or NULL. It lasts until the next header is asked for. */
const char *http_header(const Call *call, const char *name);
/* The failure for a file that is no longer the version that was opened. */
int http_fail_stale(const char *what, Err *err);

#endif
