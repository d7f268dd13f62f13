/* The table of all the requests that a mount answers. */
#ifndef CKPTFS_FS_MOUNT_OPERATIONS_H
#define CKPTFS_FS_MOUNT_OPERATIONS_H

#include "fs/mount/daemon.h"

extern const struct fuse_lowlevel_ops mount_operations;

#endif
