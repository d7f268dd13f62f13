/* A transfer is one request for a range of a file, with a thread of its own. It checks the file's
 * version, and puts the bytes in the cache. A long one keeps only a little ahead of its reader, so
 * one request can serve a tensor of any size. The fetcher's lock guards all that is declared here.
 */
#ifndef CKPTFS_REMOTE_TRANSFER_H
#define CKPTFS_REMOTE_TRANSFER_H

#include "core/remote/cache.h"
#include "core/remote/site.h"
#include "core/remote/version.h"

typedef struct Fetcher Fetcher;

typedef enum {
    FILE_UNKNOWN, /* no answer has told of it */
    FILE_PRESENT, /* its version is pinned */
    FILE_CHANGED, /* the server no longer has that version */
    FILE_MISSING,
    FILE_DENIED,
    FILE_IS_FOLDER,
} FileState;

typedef struct {
    const char *address, *below;
    FileState state;
    char *why;      /* the message for a missing or denied file; on the heap */
    char *shortcut; /* see Call */
    Version version;
    bool was_answered;       /* its version comes from an answer, and not only from a list */
    bool page_means_missing; /* a web page in its place shows that it is not there */
    Blocks blocks;
    /* For ahead.c: the index of its last announced range, if that range is still there. */
    size_t announced;
} RemoteFile;

typedef enum { TRANSFER_NONE, TRANSFER_RUNS, TRANSFER_CANCELLED, TRANSFER_ENDED } TransferState;

typedef struct {
    Fetcher *fetcher;
    _Atomic TransferState state;
    pthread_t thread;
    RemoteFile *file;
    uint64_t start, pos, end; /* the bytes before `pos` have been put in the cache */
    uint64_t wanted;          /* how far readers have asked for bytes */
    int64_t heard;            /* when it last had news */
    bool is_paused;
    pthread_cond_t resume;
} Transfer;

struct Fetcher {
    Site *site;
    pthread_mutex_t lock;
    pthread_cond_t news; /* a block has come, or a transfer has ended */
    Cache cache;
    Transfer transfers[MOST_CONNECTIONS];
    struct {
        int rc;
        int64_t time;
        Err err;
    } failure; /* of the transfer that failed last */
};

/* The thread's function, which takes the lock itself. */
void *transfer_run(void *transfer);
void transfer_cancel(Transfer *transfer);
/* Notes in the file or in the fetcher why the transfer has failed. */
void transfer_fail(const Transfer *transfer, int rc, const Err *err);
/* Lets go of the lock until the condition is signalled. Returns false if `deadline`, a time of the
 * real clock, comes first. */
bool transfers_wait(Fetcher *fetcher, pthread_cond_t *condition, int64_t deadline);

#endif
