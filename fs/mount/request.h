/* What the answers to libfuse's requests have in common. */
#ifndef CKPTFS_FS_MOUNT_REQUEST_H
#define CKPTFS_FS_MOUNT_REQUEST_H

#include "fs/mount/daemon.h"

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

/* The fill_ functions need the tree's lock. */

/* Describes a node, and counts the kernel's new reference to it. The kernel must not keep this
 * entry, as it does not check the answer to an edit against what it has been told since. */
int fill_entry(Daemon *d, Node *node, struct fuse_entry_param *entry, Err *err);
/* As fill_entry(), for a request that changes nothing. The kernel may keep this entry. */
int fill_lasting_entry(Daemon *d, Node *node, struct fuse_entry_param *entry, Err *err);
void fill_file_info(const Daemon *d, Handle *handle, struct fuse_file_info *fi);

/* The functions below are called with no lock. */

void reply_attributes(fuse_req_t req, Node *node, bool lasting);
/* `is_suspect` is from kernel_cache_is_suspect(). */
void reply_open(fuse_req_t req, fuse_ino_t ino, const struct fuse_file_info *fi, bool is_suspect);
void release_node(Daemon *d, Node *node, uint64_t refs);
void close_handle(Daemon *d, Handle *handle);

#endif
