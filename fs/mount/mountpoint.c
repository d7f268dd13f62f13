#include "fs/mount/mountpoint.h"

#include "core/base/path.h"

#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

int mountpoint_resolve(const char *given, char resolved[PATH_MAX], Err *err)
{
    struct stat st;
    if (path_is_address(given))
        return FAIL(err, ENOENT,
                    "cannot mount on an address; give the address first, and then the folder");
    if (access("/dev/fuse", F_OK) < 0)
        return FAIL(err, ENODEV,
                    "cannot mount: there is no /dev/fuse (a container needs --device /dev/fuse); "
                    "ls, cat, extract, diff and convert work without it");
    if (access("/dev/fuse", R_OK | W_OK) < 0)
        return FAIL_ERRNO(err, "cannot mount: cannot use /dev/fuse");
    if (stat(given, &st) < 0 && errno == ENOTCONN)
        return FAIL(
            err, ENOTCONN,
            "cannot mount on '%s': it is a mount whose daemon has ended; 'ckptfs umount' clears it",
            given);
    if (!realpath(given, resolved) || stat(resolved, &st) < 0)
        return FAIL_ERRNO(err, "cannot mount on '%s'", given);
    return S_ISDIR(st.st_mode)
               ? 0
               : FAIL(err, ENOTDIR,
                      "cannot mount on '%s': it is not a folder (the checkpoint comes first)",
                      given);
}

bool mountpoint_answers(const char *folder)
{
    struct statfs fs;
    return statfs(folder, &fs) == 0 && fs.f_type == FUSE_SUPER_MAGIC;
}

int mountpoint_check_free(const char *folder, Err *err)
{
    FILE *table = mountpoint_answers(folder) ? setmntent("/proc/self/mounts", "re") : NULL;
    int rc = 0;
    /* The last mount on a folder is the one that shows. */
    for (const struct mntent *entry; table && (entry = getmntent(table));)
        if (strcmp(entry->mnt_dir, folder) == 0)
            rc = strcmp(entry->mnt_type, "fuse.ckptfs") == 0
                     ? FAIL(err, EBUSY, "cannot mount on '%s': '%s' is already mounted there",
                            folder, entry->mnt_fsname)
                     : 0;
    if (table)
        endmntent(table);
    return rc;
}
