/* A read that waits for a server must hold up neither the rest of the mount, nor a reader who has
 * been interrupted, nor an unmount. */
#ifndef CKPTFS_FS_MOUNT_WAITING_H
#define CKPTFS_FS_MOUNT_WAITING_H

#include "fs/mount/daemon.h"

/* Makes the mount the process's watcher of servers. */
void waiting_init(void);
/* This thread's waits are for the request, until the second function is called. */
void waiting_begin(Daemon *d, fuse_req_t req);
void waiting_end(void);
/* From a call with true to one with false, an unmount that discards is being answered, so not even
 * a commit waits for a silent server. */
void waiting_discard(bool discards);
/* Between daemon_begin_edit() and its end, once an unmount is under way: gives the readers of a
 * silent server a moment to fail, and to close their files. */
void waiting_dismiss(Daemon *d);

#endif
