/* Threads: a bounded pool for the length of one call, and single ones that work on the side. */
#ifndef CKPTFS_WORKERS_H
#define CKPTFS_WORKERS_H

#include "core/base/err.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

/* Runs `job` for each index below `count`, on as many threads as there are processors, up to eight.
 * A job uses no arena. Once a job fails no more are begun, and its failure is returned. */
int workers_run(size_t count, int (*job)(void *context, size_t index, Err *err), void *context,
                Err *err);

/* Work in steps that are prepared side by side, and then taken one at a time and in order, so the
 * result is the same on any number of processors. `prepare` and `take` use no arena. */
typedef struct {
    size_t steps;
    size_t room; /* the bytes that a step has for itself; they are not zeroed */
    int (*prepare)(void *context, size_t step, void *room, Err *err);
    int (*take)(void *context, size_t step, void *room, Err *err); /* may be NULL */
    void *context;
} Relay;

/* Runs the steps. Stops at, and returns, the first result in step order that is not 0. It takes
 * only processors that other calls of workers_run() and workers_relay() leave idle, so a job may
 * call it. */
int workers_relay(const Relay *relay, Err *err);
/* From now on a relay runs on its caller's thread alone. */
void workers_stop_relaying(void);

/* Holds back this thread's signals, and returns the mask to give to signals_restore(). */
sigset_t signals_block(void);
void signals_restore(const sigset_t *before);
/* Starts a thread that no signal is delivered to. False if it cannot. */
bool thread_start_quiet(pthread_t *thread, void *(*run)(void *), void *argument);

#endif
