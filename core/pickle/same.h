/* Checking a pickle that has just been written against the graph that it was written from. */
#ifndef CKPTFS_PICKLE_SAME_H
#define CKPTFS_PICKLE_SAME_H

#include "core/pickle/pickle.h"

/* Reads the pickle at `start`, and fails with EINVAL unless it has the same objects, shared in the
 * same way, and makes the same calls, dropped ones included. `calls` has the graph's node for each
 * call that was written. Long data is compared by its length, as it is passed on unread. */
int pickle_check_same(const Pickle *graph, PkVec calls, Blob *written, uint64_t start, Err *err);

#endif
