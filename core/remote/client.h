/* What all the requests to one site share: their settings, their secrets and their connections. */
#ifndef CKPTFS_REMOTE_CLIENT_H
#define CKPTFS_REMOTE_CLIENT_H

#include "core/base/buf.h"
#include "core/remote/libraries.h"

#include <pthread.h>

enum { MOST_CONNECTIONS = 16 };

typedef struct Call Call; /* see http.h */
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

/* An idle connection, or else a new one. NULL without memory. */
CURL *client_take_connection(Client *client);
void client_give_back(Client *client, CURL *connection);

#endif
