#include "core/base/workers.h"

#include "core/base/str.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

enum { MOST_WORKERS = 8 };

typedef struct {
    size_t count;
    int (*job)(void *, size_t, Err *);
    void *context;
    atomic_size_t next;
    atomic_int rc;
    Err *err;
} Pool;

static void *work(void *argument)
{
    Pool *pool = argument;
    for (size_t index; !pool->rc && (index = pool->next++) < pool->count;) {
        Err err;
        int rc = pool->job(pool->context, index, &err), none = 0;
        if (rc < 0 && atomic_compare_exchange_strong(&pool->rc, &none, rc))
            *pool->err = err;
    }
    return NULL;
}

int workers_run(size_t count, int (*job)(void *, size_t, Err *), void *context, Err *err)
{
    Pool pool = {.count = count, .job = job, .context = context, .err = err};
    pthread_t threads[MOST_WORKERS];
    cpu_set_t usable;
    size_t processors =
               sched_getaffinity(0, sizeof usable, &usable) == 0 ? (size_t)CPU_COUNT(&usable) : 1,
           started = 0;
    while (started + 1 < MIN(MIN(processors, count), (size_t)MOST_WORKERS) &&
           pthread_create(&threads[started], NULL, work, &pool) == 0)
        started++;
    work(&pool);
    while (started)
        pthread_join(threads[--started], NULL);
    return pool.rc;
}

sigset_t signals_block(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

void signals_restore(const sigset_t *before)
{
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

bool thread_start_quiet(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t before = signals_block();
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    signals_restore(&before);
    return started;
}
