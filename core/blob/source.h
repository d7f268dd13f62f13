/* One file of a checkpoint, open for reading. Every read is followed by a check that no other
 * program has changed the file, so it gives the bytes that were loaded, or ESTALE.
 *
 * Sources keep at most half of the descriptors that the process may have. Any further one opens its
 * file for each read. */
#ifndef CKPTFS_SOURCE_H
#define CKPTFS_SOURCE_H

#include "core/base/ranges.h"
#include "core/blob/blob.h"

#include <pthread.h>
#include <sys/stat.h>

typedef struct {
    Blob blob;
    const char *path; /* absolute, and maybe a symbolic link */
    const char *real; /* the file itself, where commits go */
    /* What is read in place of the file: its state after a commit that is planned or unfinished. */
    Blob *stand_in;
    Blob *remote;         /* for a file on a server: its bytes, whose reads check its version */
    _Atomic int fd;       /* -1 with `stand_in` or `remote`, and while none is kept */
    pthread_mutex_t lock; /* guards the rest */
    struct stat seen;
    enum { SOURCE_STEADY, SOURCE_COMMITTING, SOURCE_ABANDONED } state;
    Ranges condemned;     /* see source_condemn() */
    int64_t began, ended; /* our last commit to it, in milliseconds since 1970 */
    Range run;            /* what has just been read from front to back */
    uint64_t fetched;     /* how far the bytes after that have been asked for */
    unsigned holders;
} Source;

int source_open(Arena *arena, const char *path, Source **out, Err *err);
/* Like source_open(), but the file is not opened until it is read. */
int source_open_later(Arena *arena, const char *path, Source **out, Err *err);
/* Makes the source keep a descriptor, so that it outlasts the replacing of its file. */
int source_pin(Source *source, Err *err);
/* A source that reads `content` in place of a file. It shows the mode, owner and times of
 * `like`. */
Source *source_stand_in(Arena *arena, const char *path, Blob *content, const struct stat *like);
/* Like source_stand_in(), for a file on a server. */
Source *source_remote(Arena *arena, const char *path, Blob *bytes, const struct stat *like);
/* Makes the source read `fd`, which it takes over, and drops any stand-in. */
void source_adopt(Source *source, int fd);
/* Like source_adopt(), with the descriptor of `old`, another source of the file, if it has one. */
void source_succeed(Source *source, Source *old);
struct stat source_stat(Source *source);
/* The file in which the start of a span lies just as it reads, or NULL. */
Source *source_beneath(Span span);

/* Reads `count` runs as long as `first`, which lie `stride` bytes apart in its blob, to places that
 * lie `pitch` apart. If that blob is a run of a file, the file is checked once for all. */
int source_read_runs(Span first, size_t count, uint64_t stride, char *to, size_t pitch, Err *err);

/* Notes a read. Where reads follow each other, the next few MiB are fetched on the side. */
void source_read_ahead(Source *source, uint64_t off, uint64_t len);
/* True if the file is as it was loaded, and no program here can write to it until source_let_go(),
 * which must follow soon. Its descriptor can then be read from with no check afterwards. */
bool source_hold(Source *source);
void source_let_go(Source *source);

typedef enum { USED_BY_US, USED_BY_OTHERS, USE_UNKNOWN } SourceUse;
/* Whether the file is open or mapped, other than through this source's descriptor and its dups. */
SourceUse source_use(Source *source);

/* Fails with ESTALE if the file has changed, or its name no longer leads to it. */
int source_check(Source *source, Err *err);
/* Changes to the file count as our own from now until source_end_commit(). */
void source_begin_commit(Source *source);
void source_end_commit(Source *source);
/* Takes the place of source_end_commit() when the commit has failed midway. */
void source_abandon_commit(Source *source);
/* Takes over the ranges that the next commit will put to another use. Once the commit has begun,
 * reading them fails with ERESTART until the reader has the next model, or with EIO if the commit
 * is abandoned. */
void source_condemn(Source *source, Ranges ranges);
/* Goes up whenever a commit ends, to any source. */
uint64_t source_generation(void);

#endif
