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
    ASK_REOPEN, /* the unmount after a close has failed */
    /* The result is ASK_COUNT. The first daemons give 0 for this and all that follow. */
    ASK_KNOWN,
    ASK_REMARKS,
    ASK_HISTORY,
    ASK_HISTORY_AS_JSON,
    ASK_CLEAR_HISTORY,
    /* For an undo or a redo, the request's path is the number of steps. */
    ASK_UNDO,
    ASK_UNDO_BY_FORCE,
    ASK_REDO,
    ASK_PRUNE,
    ASK_COUNT
} Ask;

/* The path of an ASK_CLOSE that comes from a terminal, which gives no consent to empty a
 * checkpoint. */
#define FROM_TERMINAL "terminal"

/* What `ckptfs edit` sends its daemon once the mount is gone. Sending nothing counts as
 * VERDICT_KEEP. */
enum { VERDICT_COMMIT = 'c', VERDICT_KEEP = 'k' };

typedef struct {
    uint32_t ask;
    char path[4092];
} Request;

#define CONTROL_FILE ".ckptfs/control"
#define CONTROL_IOCTL _IOW('k', 1, Request)

#endif
