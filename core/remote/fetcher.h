/* Starts the transfers of a site, and tells what they are to bring. */
#ifndef CKPTFS_REMOTE_FETCHER_H
#define CKPTFS_REMOTE_FETCHER_H

#include "core/remote/transfer.h"

void fetcher_init(Fetcher *fetcher, Site *site);
/* Ends all transfers, and waits for their threads. */
void fetcher_stop(Fetcher *fetcher);
/* Like fetcher_stop(), and then empties the cache. */
void fetcher_close(Fetcher *fetcher);
void remote_file_free(RemoteFile *file);

/* The callers of the functions below hold the fetcher's lock. */

/* Starts to fetch a range, as far as `wanted` whether or not anyone reads it. Gives NULL if that
 * cannot be done now. With `urgent`, it then cancels a paused transfer to make room. */
Transfer *fetcher_start(Fetcher *fetcher, RemoteFile *file, Range range, uint64_t wanted,
                        bool urgent);
/* The transfer that is soon to bring the first byte of a range, or NULL. It is told that the range
 * is wanted. */
Transfer *fetcher_want(Fetcher *fetcher, const RemoteFile *file, Range range);
/* Whether a transfer that started at the file's first byte is still under way. */
bool fetcher_is_fetching_head(const Fetcher *fetcher, const RemoteFile *file);
/* The first bytes of a range that are neither cached nor on their way. The result may be empty. */
Range fetcher_gap(const Fetcher *fetcher, const RemoteFile *file, Range range);
/* Gives the failure of a transfer that has only just failed. Whoever needs more then fails too, and
 * does not sit through all of its retries again. */
int fetcher_check(const Fetcher *fetcher, Err *err);
/* Lets go of the lock until there is news, or for a moment. Fails if the process's watcher does. */
int fetcher_wait(Fetcher *fetcher, int64_t silent_since, Err *err);

#endif
