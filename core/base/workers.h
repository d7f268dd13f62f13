/* A bounded pool of threads, for the length of one call. */
#ifndef CKPTFS_WORKERS_H
#define CKPTFS_WORKERS_H

#include "core/base/err.h"

#include <stddef.h>

/* Runs `job` for each index below `count`, on as many threads as there are processors, up to
 * eight. A job uses no arena. After a failure no more are begun, and it is returned. */
int workers_run(size_t count, int (*job)(void *context, size_t index, Err *err), void *context,
                Err *err);

#endif
