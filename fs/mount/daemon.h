/* A running mount: the editor, and the two locks around it.
 *
 * `editing` is held by whoever changes anything, for as long as a commit takes. `tree` is held for
 * each use of the tree: shared to read a file's pages, else exclusive. The editor lets go of `tree`
 * whenever it reads tensor data or writes to a disk, so that lookups and reads go on. `editing` is
 * always taken first. */
#ifndef CKPTFS_FS_MOUNT_DAEMON_H
#define CKPTFS_FS_MOUNT_DAEMON_H

#include "core/base/clock.h"
#include "fs/edit/editor.h"
#include "fs/mount/kernel_cache.h"
#include "fs/mount/options.h"

#include <fuse_lowlevel.h>

enum { MOST_THREADS = 64 };

typedef struct {
    Editor editor; /* first, so that the tree leads to its daemon */
    MountOptions options;
    pthread_mutex_t editing;
    pthread_rwlock_t tree;
    pthread_cond_t changed; /* with `editing`: an edit has ended */
    pthread_cond_t gather;  /* with `editing`: wakes the thread that waits for a quiet second */
    enum { GATHERER_COUNTING, GATHERER_IDLE, GATHERER_STOPPING } gatherer;
    struct {
        int64_t time;
        uint64_t revision;
        size_t writers;
    } active; /* when the tree last changed, or a writer came or went */
    /* Until this time an unmount is under way: what was pending has been dealt with, and edits are
     * refused. */
    _Atomic int64_t closing_until;
    const void *trimmed; /* the model after which free memory was last given back */
    int ready;           /* a pipe to whoever waits for the mount to answer, or -1 */
    uid_t uid;
    gid_t gid;
    mode_t mode_mask;
    struct fuse_session *session;
    KernelCache cache;
    size_t log_told; /* how much of the log went to standard error before the mount began */
} Daemon;

/* Sets up the locks, and makes the daemon the owner of its tree. */
void daemon_init(Daemon *d);
Tree *daemon_lock_tree(Daemon *d);
void daemon_unlock_tree(Daemon *d);
/* Whether this thread has the tree's lock shared, and another is waiting for it to let go. */
bool daemon_keeps_others_waiting(Daemon *d);
/* Takes both locks. */
void daemon_begin_edit(Daemon *d);
/* Lets go of both locks. */
void daemon_end_edit(Daemon *d);
/* Called with both locks. Lets others in until something changes, and gives false once `deadline`
 * has passed. */
bool daemon_wait(Daemon *d, int64_t deadline);
/* Called with both locks. Fails with EROFS if an unmount is under way. */
int daemon_check_open(const Daemon *d, Err *err);

/* A thread that waits for a second with no edit. It then commits the changes that no flush commits,
 * unless a writer has a file open, and ends the step. */
void *daemon_gather(void *daemon);
void daemon_stop_gathering(Daemon *d);

/* Logs a refusal, and returns the errno to reply with. It needs the tree's lock. */
int daemon_refuse(Daemon *d, const Node *node, const char *name, int rc, const Err *err);

#endif
