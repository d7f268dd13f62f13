#include "fs/mount/operations.h"

#include "core/base/path.h"
#include "fs/mount/operations_read.h"
#include "fs/mount/operations_write.h"

#include <fcntl.h>
#include <unistd.h>

static void op_init(void *daemon, struct fuse_conn_info *connection)
{
    Daemon *d = daemon;
    connection->want &= ~(unsigned)(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_READDIRPLUS_AUTO);
    connection->want |= connection->capable & FUSE_CAP_SPLICE_WRITE;
    /* Reads that wait for a server must leave the kernel room to send others. */
    if (path_is_address(d->options.device))
        connection->congestion_threshold = connection->max_background = MOST_THREADS * 3 / 4;
    kernel_cache_start(&d->cache, daemon_lock_tree(d), d->session, connection);
    daemon_unlock_tree(d);
    /* libfuse wants this twice, and ends the mount if the two differ. */
    connection->max_read = d->options.max_read;
    if (d->ready >= 0 && write(d->ready, "", 1) == 1)
        close(d->ready);
    d->ready = -1;
}

static void op_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi)
{
    bool reads = (fi->flags & O_ACCMODE) == O_RDONLY && !(fi->flags & O_TRUNC);
    (reads ? op_open_for_reading : op_open_for_writing)(req, ino, fi);
}

const struct fuse_lowlevel_ops mount_operations = {
    .init = op_init,
    .lookup = op_lookup,
    .forget = op_forget,
    .getattr = op_getattr,
    .setattr = op_setattr,
    .access = op_access,
    .readdirplus = op_readdirplus,
    .open = op_open,
    .create = op_create,
    .read = op_read,
    .write = op_write,
    .flush = op_flush,
    .fsync = op_fsync,
    .fsyncdir = op_fsyncdir,
    .release = op_release,
    .fallocate = op_fallocate,
    .mknod = op_mknod,
    .mkdir = op_mkdir,
    .unlink = op_unlink,
    .rmdir = op_rmdir,
    .rename = op_rename,
    .link = op_link,
    .symlink = op_symlink,
    .getxattr = op_getxattr,
    .listxattr = op_listxattr,
    .setxattr = op_setxattr,
    .removexattr = op_removexattr,
    .statfs = op_statfs,
    .ioctl = op_ioctl,
};
