/* Talking to a mount's daemon through its control file, and ending a mount. */
#ifndef CKPTFS_FS_CMD_CLIENT_H
#define CKPTFS_FS_CMD_CLIENT_H

#include "fs/cmd/cmd.h"
#include "fs/mount/protocol.h"

/* Opens the control file of the mount that `folder` is the root of, or with `within`, is in. Fails
 * with ENOTTY if there is no such mount. */
int open_control(Arena *arena, const char *folder, bool within, const char **root, Err *err);
/* Returns the exit code that the daemon gives, and appends what it says. */
int ask(int control, Ask what, const char *path, Buf *reply, Err *err);
/* Calls ask() on the mount that the first operand is, or is in. Fails with ENOTTY if there is no
 * such mount. */
int ask_if_mount(const Args *args, Ask what, const char *path, Buf *reply, Err *err);
int read_all(int fd, Buf *out, Err *err);
/* Prints lines on standard error. They must be escaped already. */
void say_lines(const Buf *lines, const char *indent);

typedef enum { IF_IDLE, IF_IDLE_QUIETLY, EVEN_IF_BUSY } Unmounting;
int unmount(const char *root, Unmounting how, Err *err);

#endif
