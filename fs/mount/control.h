/* The daemon's side of the commands that act on a mount. */
#ifndef CKPTFS_FS_MOUNT_CONTROL_H
#define CKPTFS_FS_MOUNT_CONTROL_H

#include "fs/mount/daemon.h"
#include "fs/mount/protocol.h"

/* Returns the command's exit code, and puts its output in the handle's text. It is called with no
 * lock, and gives -EINVAL for a request that it does not know. */
int control_answer(Daemon *d, const Request *request, Handle *handle);

#endif
