/* A running mount: the editor, the locks around it, and the control channel.
 *
 * `editing` is held by whoever changes anything, for as long as a commit takes. `tree` is held for
 * each use of the tree: shared to read a file's pages, else exclusive. A commit lets go of `tree`
 * while it writes, so reads go on. `editing` is always taken first. */
#ifndef CKPTFS_DAEMON_H
#define CKPTFS_DAEMON_H

#include "core/base/clock.h"
#include "fs/edit/edit.h"

#define FUSE_USE_VERSION 312
#include <fuse_lowlevel.h>
#include <sys/ioctl.h>

typedef struct {
    StoreOptions store;
    bool batch, foreground, direct_io;
    const char
        *source; /* for the mount table: the path as given, by which `mount -a` finds it there */
    const char *fuse_options; /* those that are libfuse's, joined by commas; may be NULL */
} MountOptions;

typedef struct {
    Editor editor; /* first, so that its callback finds the daemon */
    MountOptions options;
    pthread_mutex_t editing;
    pthread_rwlock_t tree;
    pthread_cond_t changed; /* with `editing`: an edit has ended */
    pthread_cond_t gather;  /* with `editing`: wakes the thread that waits for a quiet second */
    bool gatherer_idle;
    int64_t sealed_until; /* an unmount is under way, so edits are refused */
    bool discard;         /* and what is pending is not to be kept */
    bool stopping;
    const void *trimmed; /* the model after which free memory was last given back */
    int ready;           /* a pipe to whoever waits for the mount to answer, or -1 */
    uid_t uid;
    gid_t gid;
    mode_t mode_mask;
} Daemon;

/* Returns once the mount has ended, and unless in the foreground, in the parent too once it
 * answers. A positive result is the exit code of a daemon that has already said why it failed. */
int mount_run(const char *checkpoint, const char *mountpoint, const MountOptions *options,
              Err *err);

extern const struct fuse_lowlevel_ops mount_operations;

void daemon_init_locks(Daemon *d);
/* A thread, until `stopping`: commits what has no flush, once a second has gone by with no edit and
 * no writer. */
void *daemon_gather(void *daemon);
void daemon_begin_edit(Daemon *d);
void daemon_end_edit(Daemon *d);
/* Between those two: lets others in until something changes. False once `deadline` has passed. */
bool daemon_wait(Daemon *d, int64_t deadline);
/* Logs a refusal, and returns the errno to reply with. Needs the tree to itself. */
int daemon_refuse(Daemon *d, const Node *node, const char *name, int rc, const Err *err);

/* A command reaches the daemon as an ioctl on .ckptfs/control, which works on a read-only mount
 * too. Its result is the command's exit code, and its output is then read from the same handle. */
typedef enum {
    ASK_PID,
    ASK_STATUS,
    ASK_COMMIT,
    ASK_REVERT,
    ASK_RESTORE,
    ASK_SEAL,
    ASK_SEAL_DISCARDING,
    ASK_UNSEAL
} Ask;

typedef struct {
    uint32_t ask;
    char path[4092];
} Request;

#define CONTROL_FILE ".ckptfs/control"
#define CONTROL_IOCTL _IOW('k', 1, Request)

int control_answer(Daemon *d, const Request *request, Buf *out);

/* operations_read.c and operations_write.c */
static inline Daemon *daemon_of(fuse_req_t req)
{
    return fuse_req_userdata(req);
}
static inline Node *node_of(fuse_req_t req, fuse_ino_t ino)
{
    return ino == FUSE_ROOT_ID ? daemon_of(req)->editor.tree.root
                               : (Node *)ino; /* NOLINT(performance-no-int-to-ptr) */
}
static inline Handle *handle_of(const struct fuse_file_info *fi)
{
    return (Handle *)fi->fh; /* NOLINT(performance-no-int-to-ptr) */
}
/* Describes a node, and counts the kernel's new reference to it. */
int fill_entry(Daemon *d, Node *node, struct fuse_entry_param *entry, Err *err);
void fill_file_info(const Daemon *d, Handle *handle, struct fuse_file_info *fi);
void close_handle(Daemon *d, Handle *handle);
void op_getattr(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi);

void op_open_for_writing(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi);
void op_create(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode,
               struct fuse_file_info *fi);
void op_write(fuse_req_t req, fuse_ino_t ino, const char *bytes, size_t len, off_t off,
              struct fuse_file_info *fi);
void op_flush(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi);
void op_fsync(fuse_req_t req, fuse_ino_t ino, int datasync, struct fuse_file_info *fi);
void op_fsyncdir(fuse_req_t req, fuse_ino_t ino, int datasync, struct fuse_file_info *fi);
void op_setattr(fuse_req_t req, fuse_ino_t ino, struct stat *attr, int valid,
                struct fuse_file_info *fi);
void op_mkdir(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode);
void op_unlink(fuse_req_t req, fuse_ino_t parent, const char *name);
void op_rmdir(fuse_req_t req, fuse_ino_t parent, const char *name);
void op_rename(fuse_req_t req, fuse_ino_t parent, const char *name, fuse_ino_t to_parent,
               const char *to_name, unsigned flags);
void op_link(fuse_req_t req, fuse_ino_t ino, fuse_ino_t parent, const char *name);
void op_symlink(fuse_req_t req, const char *target, fuse_ino_t parent, const char *name);
void op_setxattr(fuse_req_t req, fuse_ino_t ino, const char *name, const char *value, size_t size,
                 int flags);
void op_removexattr(fuse_req_t req, fuse_ino_t ino, const char *name);

#endif
