#include "fs/mount/daemon.h"

#include "fs/edit/commit.h"
#include "fs/edit/status.h"
#include "fs/edit/step.h"
#include "fs/tree/check.h"
#include "fs/tree/content.h"
#include "fs/tree/log.h"
#include "fs/tree/node.h"

#include <malloc.h>

enum { QUIET_SECOND = 1000 };

static _Thread_local bool is_sharing; /* this thread has taken the lock through set_lock() */

Tree *daemon_lock_tree(Daemon *d)
{
    pthread_rwlock_wrlock(&d->tree);
    return &d->editor.tree;
}

void daemon_unlock_tree(Daemon *d)
{
    pthread_rwlock_unlock(&d->tree);
}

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

static void unlock_after_edit(Daemon *d)
{
#ifdef CKPTFS_CHECKED
    tree_check(&d->editor.tree);
#endif
    Outdated outdated = kernel_cache_take_outdated(&d->cache, &d->editor.tree);
    pthread_rwlock_unlock(&d->tree);
    kernel_cache_drop(&d->cache, outdated);
    trash_empty(&d->editor.tree);
    give_back_memory(d);
}

static bool may_gather(const Daemon *d)
{
    return edit_has_news(&d->editor) && !d->editor.writers;
}

static bool awaits_quiet(const Daemon *d)
{
    return may_gather(d) || edit_is_in_step(&d->editor);
}

void daemon_end_edit(Daemon *d)
{
    const Editor *ed = &d->editor;
    if (d->active.revision != ed->tree.revision || d->active.writers != ed->writers)
        d->active.time = clock_steady();
    d->active.revision = ed->tree.revision;
    d->active.writers = ed->writers;
    unlock_after_edit(d);
    pthread_cond_broadcast(&d->changed);
    if (d->gatherer == GATHERER_IDLE && awaits_quiet(d))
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

int daemon_check_open(const Daemon *d, Err *err)
{
    return clock_steady() < d->closing_until ? FAIL(err, EROFS, "the mount is being unmounted") : 0;
}

int daemon_refuse(Daemon *d, const Node *node, const char *name, int rc, const Err *err)
{
    bool routine =
        rc == -ENOENT || rc == -EXDEV || rc == -ENODATA || rc == -ENOTEMPTY || rc == -EISDIR;
    if (rc >= 0 || routine)
        return -MIN(rc, 0);
    Buf path = {0};
    if (node)
        node_path(&path, node);
    buf_printf(&path, "%s%s", path.n && name ? "/" : "", name ? name : "");
    tree_log(&d->editor.tree, NULL, "%s%s%s", buf_text(&path), path.n ? ": " : "", err->msg);
    buf_free(&path);
    /* The kernel would take ENOSYS for success, and never ask again. */
    return rc == -EBADMSG || rc == -ENOSYS || rc == -ENOEXEC ? EIO : -rc;
}

void *daemon_gather(void *daemon)
{
    Daemon *d = daemon;
    Err err;
    pthread_mutex_lock(&d->editing);
    give_back_memory(d);
    while (d->gatherer != GATHERER_STOPPING) {
        d->gatherer = awaits_quiet(d) ? GATHERER_COUNTING : GATHERER_IDLE;
        if (d->gatherer == GATHERER_IDLE) {
            pthread_cond_wait(&d->gather, &d->editing);
        } else if (clock_steady() < d->active.time + QUIET_SECOND) {
            wait_until(d, &d->gather, d->active.time + QUIET_SECOND);
        } else {
            daemon_lock_tree(d);
            if (may_gather(d))
                daemon_refuse(d, NULL, NULL, edit_gather(&d->editor, CONSENT_NONE, &err), &err);
            edit_end_step(&d->editor);
            d->active.revision = d->editor.tree.revision;
            unlock_after_edit(d);
        }
    }
    pthread_mutex_unlock(&d->editing);
    return NULL;
}

void daemon_stop_gathering(Daemon *d)
{
    pthread_mutex_lock(&d->editing);
    d->gatherer = GATHERER_STOPPING;
    pthread_cond_signal(&d->gather);
    pthread_mutex_unlock(&d->editing);
}

static void set_lock(Tree *tree, Lock lock)
{
    Daemon *d = (Daemon *)tree;
    is_sharing = lock == LOCK_SHARED;
    if (lock == LOCK_NONE)
        pthread_rwlock_unlock(&d->tree);
    else if (lock == LOCK_SHARED)
        pthread_rwlock_rdlock(&d->tree);
    else
        pthread_rwlock_wrlock(&d->tree);
}

/* The lock prefers writers, so it refuses another reader just while one of those waits. */
bool daemon_keeps_others_waiting(Daemon *d)
{
    if (!is_sharing)
        return false;
    bool is_wanted = pthread_rwlock_tryrdlock(&d->tree) != 0;
    if (!is_wanted)
        pthread_rwlock_unlock(&d->tree);
    return is_wanted;
}

/* For a reader that has the tree's lock, and has to keep edits out as well. */
static Daemon *wait_for_editor(Tree *tree)
{
    Daemon *d = (Daemon *)tree;
    daemon_unlock_tree(d);
    daemon_begin_edit(d);
    return d;
}

static int print_status(Tree *tree, Buf *out, Err *err)
{
    Daemon *d = wait_for_editor(tree);
    int rc = edit_status(&d->editor, out, err);
    pthread_mutex_unlock(&d->editing);
    return rc;
}

static int print_listing(Tree *tree, const Node *listing, Buf *out, Err *err)
{
    Daemon *d = wait_for_editor(tree);
    int rc = edit_listing(&d->editor, listing, out, err);
    pthread_mutex_unlock(&d->editing);
    return rc;
}

void daemon_init(Daemon *d)
{
    static const TreeOwner owner = {set_lock, print_status, print_listing};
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
    d->editor.tree.owner = &owner;
}
