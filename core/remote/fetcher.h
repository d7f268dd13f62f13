/* Fetches ranges of a site's files into a cache. Each request is a transfer, with a thread of its
 * own. A long transfer keeps only a little ahead of its reader, so one request can serve a tensor
 * of any size. The fetcher's lock guards all that is declared here, and the callers of all but the
 * first four functions hold it. */
#ifndef CKPTFS_REMOTE_FETCHER_H
#define CKPTFS_REMOTE_FETCHER_H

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
    char *why; /* for one that is missing or denied; on the heap, like the next */
    char *shortcut;
    Version version;
    int64_t confirmed; /* when an answer last showed that version */
    Blocks blocks;
    size_t
        announced; /* for ahead.c: the index of its last announced range, if that is still there */
} RemoteFile;

typedef enum { TRANSFER_NONE, TRANSFER_RUNS, TRANSFER_CANCELLED, TRANSFER_ENDED } TransferState;

typedef struct {
    Fetcher *fetcher;
    _Atomic TransferState state;
    pthread_t thread;
    RemoteFile *file;
    uint64_t start, pos, end; /* the bytes before `pos` have been put in the cache */
    uint64_t wanted;          /* how far readers have asked for them */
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

void fetcher_init(Fetcher *fetcher, Site *site);
/* Ends all transfers, and waits for their threads. */
void fetcher_stop(Fetcher *fetcher);
/* The same, and then it empties the cache. */
void fetcher_close(Fetcher *fetcher);
void remote_file_free(RemoteFile *file);

/* Starts to fetch a range, as far as `wanted` whether or not anyone reads it. Gives NULL if that
 * cannot be done now. One that is `urgent` then has a paused transfer end, to make room. */
Transfer *fetcher_start(Fetcher *fetcher, RemoteFile *file, Range range, uint64_t wanted,
                        bool urgent);
/* The transfer that is soon to bring the first byte of a range, or NULL. It is told that the range
 * is wanted. */
Transfer *fetcher_want(Fetcher *fetcher, const RemoteFile *file, Range range);
/* Whether a transfer that started at the file's first byte is still under way. */
bool fetcher_is_asking(const Fetcher *fetcher, const RemoteFile *file);
/* The first bytes of a range that are neither cached nor on their way. They may be none. */
Range fetcher_gap(const Fetcher *fetcher, const RemoteFile *file, Range range);
/* Gives the failure of a transfer that has only just failed. Whoever needs more then fails too, and
 * does not sit through all of its retries again. */
int fetcher_check(const Fetcher *fetcher, Err *err);
/* Lets go of the lock until there is news, or for a moment. Fails if the process's watcher does. */
int fetcher_wait(Fetcher *fetcher, int64_t silent_since, Err *err);

#endif
