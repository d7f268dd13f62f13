/* Threads: a bounded pool for the length of one call, and single ones that work on the side. */
#ifndef CKPTFS_WORKERS_H
#define CKPTFS_WORKERS_H

#include "core/base/err.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

/* Runs `job` for each index below `count`, on as many threads as there are processors, up to
 * eight. A job uses no arena. After a failure no more are begun, and it is returned. */
int workers_run(size_t count, int (*job)(void *context, size_t index, Err *err), void *context,
                Err *err);

/* Holds back this thread's signals, until the second function is given the result. */
sigset_t signals_block(void);
void signals_restore(const sigset_t *before);
/* Starts a thread that no signal is delivered to. False if it cannot. */
bool thread_start_quiet(pthread_t *thread, void *(*run)(void *), void *argument);

#endif
