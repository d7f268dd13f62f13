/* System calls that no standard tool makes, for the tests on mounts. It prints the error of a call
 * that fails, and exits 1. Usage:
 *   call exchange|noreplace FROM TO     renameat2 with that flag
 *   call create|replace FILE NAME VALUE setxattr with that flag
 *   call exclusive FILE                 open with O_CREAT and O_EXCL
 *   call sendfile FILE                  copies it to standard output, and never asks for its size
 *   call ask MOUNT NUMBER               a request on the control file */
#include "fs/mount/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>
#include <unistd.h>

static int copy_out(const char *path)
{
    int fd = open(path, O_RDONLY);
    ssize_t n = -1;
    while (fd >= 0 && (n = sendfile(STDOUT_FILENO, fd, NULL, 1 << 20)) > 0)
        continue;
    return (int)n;
}

static int call(const char *what, int n, char **arg)
{
    int exchange = strcmp(what, "exchange") == 0, create = strcmp(what, "create") == 0;
    if (n == 2 && (exchange || strcmp(what, "noreplace") == 0))
        return renameat2(AT_FDCWD, arg[0], AT_FDCWD, arg[1],
                         exchange ? RENAME_EXCHANGE : RENAME_NOREPLACE);
    if (n == 3 && (create || strcmp(what, "replace") == 0))
        return setxattr(arg[0], arg[1], arg[2], strlen(arg[2]),
                        create ? XATTR_CREATE : XATTR_REPLACE);
    if (n == 1 && strcmp(what, "exclusive") == 0)
        return open(arg[0], O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (n == 1 && strcmp(what, "sendfile") == 0)
        return copy_out(arg[0]);
    if (n == 2 && strcmp(what, "ask") == 0 && chdir(arg[0]) == 0)
        return ioctl(open(CONTROL_FILE, O_RDONLY), CONTROL_IOCTL,
                     &(Request){.ask = (uint32_t)strtoul(arg[1], NULL, 10)});
    errno = ENOSYS;
    return -1;
}

int main(int argc, char **argv)
{
    if (call(argc > 1 ? argv[1] : "", argc - 2, argv + 2) >= 0)
        return 0;
    fprintf(stderr, "%s\n", strerror(errno));
    return 1;
}
