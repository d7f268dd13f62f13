#include "fs/cmd/options.h"

#include "core/base/nearest.h"

const OptionInfo options[OPT_COUNT] = {
    [OPT_HELP] = {"help", NULL, "show this help", 'h'},
    [OPT_FOREGROUND] = {"foreground", NULL, "stay in the foreground until unmounted", 'f'},
    [OPT_OPTIONS] = {"options", "LIST", "the mount options below, separated by commas", 'o'},
    [OPT_DISCARD] = {"discard", NULL,
                     "drop what cannot be committed; with -o batch, drop all that is pending", 0},
    [OPT_STATS] = {"stats", NULL, "add each tensor's statistics", 0},
    [OPT_JSON] = {"json", NULL, "print JSON", 0},
    [OPT_NPY] = {"npy", NULL, "write in NumPy's format", 0},
    [OPT_RTOL] = {"rtol", "R", "relative tolerance (1e-5 if only --atol is given)", 0},
    [OPT_ATOL] = {"atol", "A", "absolute tolerance (1e-8 if only --rtol is given)", 0},
    [OPT_DTYPE] = {"dtype", "T", "cast floating-point tensors to this dtype, such as bfloat16", 0},
    [OPT_FORMAT] = {"format", "F", "write this format, whatever the suffix of OUT", 0},
    [OPT_PROGRAM] = {"program", "P", "name and order the tensors for this Paddle program", 0},
    [OPT_STEPS] = {"steps", "N", "take N steps (1 if not given)", 'n'},
    [OPT_FORCE] = {"force", NULL, "replace OUT if it exists", 0},
    [OPT_CLEAR] = {"clear", NULL, "remove the checkpoint's history", 0},
    [OPT_ALONE] = {"alone", NULL, "open a file by itself, without the shards or program beside it",
                   0},
    [OPT_ONLY] = {"only", "PATTERN", "take only the tensors that match; may be repeated", 0},
    [OPT_DROP] = {"drop", "PATTERN", "leave out the tensors that match; may be repeated", 0},
    [OPT_HUMAN] = {"human", NULL, "print sizes like 1.5 MiB, and counts like 124M", 0},
    [OPT_VALUES] = {"values", NULL, "print only the values", 0},
    [OPT_PNG] = {"png", NULL, "write a picture to standard output", 0},
    [OPT_SUMMARY] = {"summary", NULL, "count the changes, in all and for each prefix", 0},
    [OPT_DEPTH] = {"depth", "N",
                   "give totals for each prefix of N parts; a dot or a slash ends a part", 0},
    [OPT_SORT] = {"sort", "KEY", "sort by 'name', 'size' (largest first) or 'order' in the file",
                  0},
    [OPT_TOP] = {"top", "N", "print only N tensors, by default those that changed most", 0},
    [OPT_IGNORE_NAMES] = {"ignore-names", NULL, "do not count a renamed tensor as a difference", 0},
    [OPT_NO_PROGRAM] = {"no-program", NULL, "do not compare the programs", 0},
    [OPT_TRANSPOSE] = {"transpose", "PATTERN", "swap the last two axes of the tensors that match",
                       0},
    [OPT_STRIP] = {"strip", "PREFIX", "remove PREFIX from the names that start with it", 0},
    [OPT_PREFIX] = {"prefix", "PREFIX", "put PREFIX before each name", 0},
    [OPT_RENAME] = {"rename", "s/REGEX/NEW/", "change each name, as sed -E would", 0},
    [OPT_NAMES_FROM] = {"names-from", "CKPT",
                        "give each tensor the name that its bytes have in CKPT", 0},
    [OPT_SHARD_SIZE] = {"shard-size", "SIZE",
                        "write an index, and shards with this much data at most, such as 2GB", 0},
    [OPT_DRY_RUN] = {"dry-run", NULL, "list the old and new names, and write nothing", 0},
    [OPT_OPS] = {"ops", NULL, "give a line for each op, attribute or slot that differs", 0},
    [OPT_FEEDS] = {"feeds", "A,B", "make these values the inputs, and prune the program", 0},
    [OPT_FETCHES] = {"fetches", "A,B", "make these values the outputs, and prune the program", 0},
    [OPT_AROUND] = {"around", "OP|VAR",
                    "draw only what is near this variable, or an op such as 0012.conv2d", 0},
    [OPT_HOPS] = {"hops", "N", "draw up to N ops away from it (3 if not given)", 0},
};

const OptionInfo mount_options[MOUNT_COUNT] = {
    [MOUNT_RO] = {"ro", NULL, "mount read-only", 0},
    [MOUNT_NEST] = {"nest", NULL, "show the dots in names as folders", 0},
    [MOUNT_BATCH] = {"batch", NULL,
                     "commit only on 'ckptfs commit' or 'ckptfs umount', all or nothing", 0},
    [MOUNT_ATOMIC] = {"atomic", NULL, "commit by replacing the file, never by patching it", 0},
    [MOUNT_INPLACE] = {"inplace", NULL, "patch the file even if another program has it open", 0},
    [MOUNT_HISTORY] = {"history", "DIR", "keep the history for undo in this folder", 0},
    [MOUNT_HISTORY_SIZE] = {"history_size", "SIZE",
                            "limit the total size of the histories, such as 500M or 20G", 0},
    [MOUNT_NOHISTORY] = {"nohistory", NULL, "keep no history, so that nothing can be undone", 0},
    [MOUNT_OUTPUT] = {"output", "PATH", "leave CKPT alone, and commit to a new checkpoint at PATH",
                      0},
    [MOUNT_PROGRAM] = {"program", "PATH", "take the parameters' names from this Paddle program", 0},
    [MOUNT_DIRECT_IO] = {"direct_io", NULL,
                         "bypass the page cache: a faster first read, but no shared mmap", 0},
};

Str option_name(const char *word)
{
    word += strspn(word, "-");
    return (Str){word, strcspn(word, "=")};
}

/* Up to a third of the letters may be wrong. No option of libfuse's is that near to one of ours. */
MountOption nearest_mount_option(const char *word)
{
    Str name = option_name(word);
    if (text_distance(name, str("readonly")) <= 1)
        return MOUNT_RO;
    for (size_t most = 0; most <= MIN(name.n / 3, (size_t)2); most++)
        for (MountOption i = 0; i < MOUNT_COUNT; i++)
            if (text_distance(name, str(mount_options[i].name)) <= most)
                return i;
    return MOUNT_COUNT;
}
