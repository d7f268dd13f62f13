/* A site's files as blobs. A read waits for its bytes, and gives those of the pinned version or
 * fails. A read of no bytes fails only if the file is known to have changed. */
#ifndef CKPTFS_REMOTE_READING_H
#define CKPTFS_REMOTE_READING_H

#include "core/blob/blob.h"
#include "core/remote/ahead.h"

/* All that the files of one site share. The fetcher's lock guards it. */
typedef struct {
    Fetcher fetcher;
    Ahead ahead;
    /* A loader may take a failed read for a file that is none of its business. So while a
     * checkpoint is being loaded, the first failure is kept here, and every later read gives it. */
    bool is_loading;
    int rc;
    Err err;
} Reading;

typedef struct {
    Blob blob; /* it has its size once the file is present */
    Reading *reading;
    RemoteFile file;
} RemoteBlob;

void remote_blob_init(RemoteBlob *blob, Reading *reading, const char *address, const char *below);

/* Starts to fetch the first bytes of a file, unless it is known not to be there. It waits only
 * until a transfer is free. */
int reading_start_head(RemoteBlob *blob, uint64_t len, Err *err);
/* Returns a file's FileState, or a failure. If the state is unknown, it asks the server first. */
int reading_find(RemoteBlob *blob, Err *err);
/* Keeps a failure that the caller has no way to give, unless one is kept already. */
void reading_keep_failure(Reading *reading, int rc, const Err *err);
/* Gives the failure that is kept. */
int reading_check(Reading *reading, Err *err);

#endif
