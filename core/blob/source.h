/* One file of a checkpoint, open for reading. Every read is followed by a check that no other
 * program has changed the file, so it gives the bytes that were loaded, or ESTALE. */
#ifndef CKPTFS_SOURCE_H
#define CKPTFS_SOURCE_H

#include "core/blob/blob.h"

#include <pthread.h>
#include <sys/stat.h>

typedef struct {
    Blob blob;
    const char *path; /* absolute, and maybe a symbolic link */
    const char *real; /* the file itself, where commits go */
    /* What is read in place of the file: its state after a commit that is planned or unfinished. */
    Blob *stand_in;
    int fd;               /* -1 behind a stand-in */
    pthread_mutex_t lock; /* guards the rest */
    struct stat seen;
    bool committing;
    int64_t began, ended; /* our last commit to it, in milliseconds since 1970 */
} Source;

int source_open(Arena *arena, const char *path, Source **out, Err *err);
/* `like` gives the mode, owner and times that it shows. */
Source *source_stand_in(Arena *arena, const char *path, Blob *content, const struct stat *like);
/* From now on reads `fd`, which it takes over, and no stand-in. */
void source_adopt(Source *source, int fd);
struct stat source_stat(Source *source);
/* The file in which the start of a span lies just as it reads, or NULL. */
Source *source_beneath(Span span);

/* Fails with ESTALE if the file has changed, or its name no longer leads to it. */
int source_check(Source *source, Err *err);
/* Changes between these two calls are our own. */
void source_begin_commit(Source *source);
void source_end_commit(Source *source);
/* Goes up whenever a commit ends, to any source. */
uint64_t source_generation(void);

#endif
