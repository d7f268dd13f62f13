/* Taking turns: the daemon's two locks, and the thread that waits for a quiet second. */
#include "fs/mount/daemon.h"

#include <malloc.h>

enum { QUIET_SECOND = 1000 };

void daemon_begin_edit(Daemon *d)
{
    pthread_mutex_lock(&d->editing);
    pthread_rwlock_wrlock(&d->tree);
}

/* A load or a rewrite needs several times the memory that its model then does. */
static void give_back_memory(Daemon *d)
{
#ifdef __GLIBC__
    if (d->trimmed != d->editor.tree.store.model)
        malloc_trim(0);
#endif
    d->trimmed = d->editor.tree.store.model;
}

void daemon_end_edit(Daemon *d)
{
    pthread_rwlock_unlock(&d->tree);
    give_back_memory(d);
    pthread_cond_broadcast(&d->changed);
    if (d->gatherer_idle && d->editor.gathering)
        pthread_cond_signal(&d->gather);
    pthread_mutex_unlock(&d->editing);
}

static bool wait_until(Daemon *d, pthread_cond_t *condition, int64_t deadline)
{
    struct timespec until = {deadline / 1000, deadline % 1000 * 1000000};
    return pthread_cond_timedwait(condition, &d->editing, &until) != ETIMEDOUT;
}

bool daemon_wait(Daemon *d, int64_t deadline)
{
    pthread_rwlock_unlock(&d->tree);
    bool in_time = clock_steady() < deadline;
    if (in_time)
        wait_until(d, &d->changed, deadline);
    pthread_rwlock_wrlock(&d->tree);
    return in_time;
}

static void share_tree(Editor *editor, bool shared)
{
    Daemon *d = (Daemon *)editor;
    if (shared)
        pthread_rwlock_unlock(&d->tree);
    else
        pthread_rwlock_wrlock(&d->tree);
}

void *daemon_gather(void *daemon)
{
    enum { TICK = QUIET_SECOND / 8 };
    Daemon *d = daemon;
    Err err;
    pthread_mutex_lock(&d->editing);
    uint64_t seen = 0;
    for (int64_t quiet_since = 0; !d->stopping;) {
        give_back_memory(d);
        if ((d->gatherer_idle = !d->editor.gathering)) {
            pthread_cond_wait(&d->gather, &d->editing);
        } else if (d->editor.changes != seen || d->editor.writers) {
            seen = d->editor.changes;
            quiet_since = clock_steady();
            wait_until(d, &d->gather, quiet_since + TICK);
        } else if (clock_steady() < quiet_since + QUIET_SECOND) {
            wait_until(d, &d->gather, MIN(clock_steady() + TICK, quiet_since + QUIET_SECOND));
        } else {
            pthread_rwlock_wrlock(&d->tree);
            daemon_refuse(d, NULL, NULL, edit_gather(&d->editor, &err), &err);
            pthread_rwlock_unlock(&d->tree);
        }
    }
    pthread_mutex_unlock(&d->editing);
    return NULL;
}

void daemon_init_locks(Daemon *d)
{
    pthread_rwlockattr_t fair;
    pthread_condattr_t monotonic;
    pthread_mutex_init(&d->editing, NULL);
    pthread_rwlockattr_init(&fair);
    pthread_rwlockattr_setkind_np(&fair, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&d->tree, &fair);
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&d->changed, &monotonic);
    pthread_cond_init(&d->gather, &monotonic);
    d->editor.share = share_tree;
}
