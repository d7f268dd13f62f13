/* How a checkpoint is mounted. */
#ifndef CKPTFS_FS_MOUNT_OPTIONS_H
#define CKPTFS_FS_MOUNT_OPTIONS_H

#include "core/store/store.h"

typedef struct {
    StoreOptions store;
    bool batch, foreground, direct_io;
    const char *device;       /* for the mount table, in which `mount -a` looks for it */
    const char *fuse_options; /* those that are libfuse's, joined by commas; may be NULL */
    /* For `ckptfs edit`: a socket that is told when the mount answers, and gives the verdict. It is
     * 0 for any other mount. */
    int overseer;
    unsigned max_read; /* the value of max_read in `fuse_options`, or 0 */
} MountOptions;

#endif
