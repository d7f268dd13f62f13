/* The options of the commands, and those of a mount. */
#ifndef CKPTFS_FS_CMD_OPTIONS_H
#define CKPTFS_FS_CMD_OPTIONS_H

#include "fs/cmd/cmd.h"
#include "fs/mount/options.h"

typedef struct {
    const char *name;
    const char *value; /* the value's name in the help, such as "PATH"; NULL if it takes none */
    const char *help;
    char letter;
} OptionInfo;

/* The options of -o that do not go to libfuse. */
typedef enum {
    MOUNT_RO,
    MOUNT_NEST,
    MOUNT_BATCH,
    MOUNT_ATOMIC,
    MOUNT_INPLACE,
    MOUNT_HISTORY,
    MOUNT_HISTORY_SIZE,
    MOUNT_NOHISTORY,
    MOUNT_OUTPUT,
    MOUNT_PROGRAM,
    MOUNT_DIRECT_IO,
    MOUNT_COUNT
} MountOption;

extern const OptionInfo options[OPT_COUNT], mount_options[MOUNT_COUNT];

/* The name in "--name=value". */
Str option_name(const char *word);
/* The mount option that "name" or "name=value" was probably meant as, or MOUNT_COUNT. */
MountOption nearest_mount_option(const char *word);
/* Reads the lists that -o was given, for a mount of the first operand. It is in mount.c. */
int parse_mount_options(const Args *args, MountOptions *out, Err *err);

#endif
