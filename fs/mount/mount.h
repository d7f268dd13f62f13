/* A mount's life: opening, detaching and ending. */
#ifndef CKPTFS_FS_MOUNT_MOUNT_H
#define CKPTFS_FS_MOUNT_MOUNT_H

#include "fs/mount/options.h"

/* Returns once the mount has ended. Unless the mount is in the foreground, this forks, and the
 * parent returns as soon as the mount answers. A positive result is the exit code of a daemon that
 * has already said why it failed. */
int mount_run(const char *checkpoint, const char *mountpoint, const MountOptions *options,
              Err *err);

#endif
