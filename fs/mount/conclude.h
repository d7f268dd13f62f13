/* What becomes of pending changes when a mount has ended. */
#ifndef CKPTFS_FS_MOUNT_CONCLUDE_H
#define CKPTFS_FS_MOUNT_CONCLUDE_H

#include "fs/mount/daemon.h"

/* Commits what it may and keeps the rest, and appends what the user should know to `report`. It
 * fails only if edits are lost. Under `ckptfs edit` it waits for the verdict, and gives an exit
 * code. */
int daemon_conclude(Daemon *d, Buf *report, Err *err);

#endif
