/* A command reaches the daemon as an ioctl on .ckptfs/control, which works on a read-only mount
 * too. Its result is the command's exit code, and its output is then read from the same handle. */
#ifndef CKPTFS_FS_MOUNT_PROTOCOL_H
#define CKPTFS_FS_MOUNT_PROTOCOL_H

#include <stdint.h>
#include <sys/ioctl.h>

/* A command may be newer than the daemon that it asks, so these numbers never change, and a daemon
 * fails the ioctl with EINVAL for one that it does not know. */
typedef enum {
    ASK_PID,
    ASK_STATUS,
    ASK_COMMIT,
    ASK_REVERT,
    ASK_RESTORE,
    ASK_CLOSE, /* commit everything, and refuse edits until the unmount that follows */
    ASK_CLOSE_DISCARDING,
    ASK_REOPEN, /* that unmount has failed */
    ASK_COUNT
} Ask;

typedef struct {
    uint32_t ask;
    char path[4092];
} Request;

#define CONTROL_FILE ".ckptfs/control"
#define CONTROL_IOCTL _IOW('k', 1, Request)

#endif
