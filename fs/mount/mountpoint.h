/* The folder that a checkpoint is mounted on. */
#ifndef CKPTFS_FS_MOUNT_MOUNTPOINT_H
#define CKPTFS_FS_MOUNT_MOUNTPOINT_H

#include "core/base/err.h"

#include <limits.h>
#include <stdbool.h>

/* Checks that this user can mount on a folder, and gives its real path, which the functions below
 * take. */
int mountpoint_resolve(const char *given, char resolved[PATH_MAX], Err *err);
/* Fails with EBUSY if a checkpoint is mounted there. */
int mountpoint_check_free(const char *folder, Err *err);
/* Whether a FUSE mount is there, and has answered a request. */
bool mountpoint_answers(const char *folder);

#endif
