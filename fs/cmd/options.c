#include "fs/cmd/options.h"

#include "core/base/text.h"

const OptionInfo options[OPT_COUNT] = {
    [OPT_HELP] = {"help", NULL, "show this help", 'h'},
    [OPT_FOREGROUND] = {"foreground", NULL, "stay in the foreground until unmounted", 'f'},
    [OPT_OPTIONS] = {"options", "LIST", "the mount options below, separated by commas", 'o'},
    [OPT_DISCARD] = {"discard", NULL, "drop what cannot be committed", 0},
    [OPT_STATS] = {"stats", NULL, "add each tensor's statistics", 0},
    [OPT_JSON] = {"json", NULL, "print JSON", 0},
    [OPT_NPY] = {"npy", NULL, "write NumPy files, not raw bytes", 0},
    [OPT_RTOL] = {"rtol", "R", "relative tolerance (1e-5 if only --atol is given)", 0},
    [OPT_ATOL] = {"atol", "A", "absolute tolerance (1e-8 if only --rtol is given)", 0},
    [OPT_DTYPE] = {"dtype", "T", "cast floating tensors to this type", 0},
    [OPT_FORMAT] = {"format", "F", "the output's format, where its name does not tell", 0},
    [OPT_PROGRAM] = {"program", "P", "name and order the tensors for this Paddle program", 0},
    [OPT_FORCE] = {"force", NULL, "replace OUT if it exists", 0},
};

const OptionInfo mount_options[MOUNT_COUNT] = {
    [MOUNT_RO] = {"ro", NULL, "never write", 0},
    [MOUNT_BATCH] = {"batch", NULL,
                     "commit only on 'ckptfs commit' or 'ckptfs umount', all or nothing", 0},
    [MOUNT_ATOMIC] = {"atomic", NULL, "commit by replacing the file, never by patching it", 0},
    [MOUNT_OUTPUT] = {"output", "PATH", "leave CKPT alone, and commit to a new checkpoint at PATH",
                      0},
    [MOUNT_PROGRAM] = {"program", "PATH", "the Paddle program that names the parameters", 0},
    [MOUNT_DIRECT_IO] = {"direct_io", NULL,
                         "read faster the first time, at the price of caching and mmap", 0},
};

Str option_name(const char *word)
{
    word += strspn(word, "-");
    return (Str){word, strcspn(word, "=")};
}

/* A third of the letters may be wrong, which takes none of libfuse's options for one of ours. */
MountOption nearest_mount_option(const char *word)
{
    Str name = option_name(word);
    if (text_distance(name, "readonly") <= 1)
        return MOUNT_RO;
    MountOption i = 0;
    while (i < MOUNT_COUNT &&
           text_distance(name, mount_options[i].name) > MIN(name.n / 3, (size_t)2))
        i++;
    return i;
}
