/* A read that waits for a server must hold up neither the rest of the mount, nor a reader who has
 * been interrupted, nor an unmount. */
#ifndef CKPTFS_FS_MOUNT_WAITING_H
#define CKPTFS_FS_MOUNT_WAITING_H

#include "fs/mount/daemon.h"

/* Makes the mount the process's watcher of servers. */
void waiting_init(void);
/* This thread's waits are for the request, until it calls waiting_end(). */
void waiting_begin(Daemon *d, fuse_req_t req);
void waiting_end(void);
/* Called with true before an unmount that discards is answered, and with false after. In between,
 * not even a commit waits for a silent server. */
void waiting_discard(bool discards);
/* Called with both locks, once an unmount is under way. Gives the readers of a silent server a
 * moment to fail, and to close their files. */
void waiting_dismiss(Daemon *d);

#endif
