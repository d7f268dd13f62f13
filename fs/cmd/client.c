#include "fs/cmd/client.h"

#include "core/base/path.h"
#include "core/base/text.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

int open_control(Arena *arena, const char *folder, bool within, const char **root, Err *err)
{
    struct stat st;
    if (path_is_address(folder))
        return FAIL(err, ENOENT,
                    "an address is not a mount; name the folder on which it is mounted");
    if (stat(folder, &st) < 0)
        return errno == ENOTCONN
                   ? FAIL(err, ENOTCONN,
                          "the daemon of '%s' has ended; 'ckptfs umount' clears the mount", folder)
                   : FAIL_ERRNO(err, "cannot open '%s'", folder);
    for (*root = path_real(arena, folder);; *root = path_folder(arena, *root)) {
        int fd = open(path_join(arena, *root, CONTROL_FILE),
                      O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
        if (fd >= 0 && ioctl(fd, CONTROL_IOCTL, &(Request){.ask = ASK_PID}) > 0)
            return fd;
        if (fd >= 0)
            close(fd);
        if (!within || strcmp(*root, "/") == 0)
            return FAIL(err, ENOTTY, "'%s' is not a ckptfs mount", folder);
    }
}

int read_all(int fd, Buf *out, Err *err)
{
    char chunk[1 << 16];
    for (off_t at = 0;;) {
        ssize_t n = pread(fd, chunk, sizeof chunk, at);
        if (n <= 0)
            return n < 0 ? FAIL_ERRNO(err, "cannot read the daemon's answer") : 0;
        buf_add(out, chunk, (size_t)n);
        at += n;
    }
}

int ask(int control, Ask what, const char *path, Buf *reply, Err *err)
{
    Request request = {.ask = what};
    if (snprintf(request.path, sizeof request.path, "%s", path) >= (int)sizeof request.path)
        return FAIL(err, ENAMETOOLONG, "the path is too long");
    bool known =
        what < ASK_KNOWN || ioctl(control, CONTROL_IOCTL, &(Request){.ask = ASK_KNOWN}) > (int)what;
    int code = known ? ioctl(control, CONTROL_IOCTL, &request) : 0;
    if (!known || (code < 0 && errno == EINVAL))
        return FAIL(err, ENOTSUP, "the mount's daemon is too old for this command; mount it again");
    if (code < 0)
        return FAIL_ERRNO(err, "cannot reach the daemon");
    TRY(read_all(control, reply, err));
    return code;
}

int ask_if_mount(const Args *args, Ask what, const char *path, Buf *reply, Err *err)
{
    const char *root = args->operands[0];
    struct stat st;
    if (stat(args->operands[0], &st) < 0 ? errno != ENOTCONN : !S_ISDIR(st.st_mode))
        return -ENOTTY;
    int control = open_control(args->arena, args->operands[0], true, &root, err);
    TRY(control);
    int code = args->option[OPT_OPTIONS]
                   ? FAIL(err, ENOEXEC,
                          "'%s' is a mount, which has its options already; leave out -o", root)
                   : ask(control, what, path, reply, err);
    close(control);
    return code;
}

void say_lines(const Buf *lines, const char *indent)
{
    Str rest = buf_view(lines);
    for (Str line; (line = text_token(&rest, "\n")).n;)
        fprintf(stderr, "%s%.*s\n", indent, (int)line.n, line.at);
}

int unmount(const char *root, Unmounting how, Err *err)
{
    if (umount2(root, UMOUNT_NOFOLLOW | (how == EVEN_IF_BUSY ? MNT_DETACH : 0)) == 0)
        return 0;
    if (errno != EPERM)
        return FAIL_ERRNO(err, "cannot unmount '%s'", root);
    char *flags[] = {[IF_IDLE] = "-u", [IF_IDLE_QUIETLY] = "-uq", [EVEN_IF_BUSY] = "-uqz"};
    pid_t child;
    int status;
    errno = posix_spawnp(&child, "fusermount3", NULL, NULL,
                         (char *[]){"fusermount3", flags[how], "--", (char *)root, NULL}, environ);
    if (errno || waitpid(child, &status, 0) < 0)
        return FAIL_ERRNO(err, "cannot run fusermount3");
    return status == 0 ? 0 : FAIL(err, EBUSY, "cannot unmount '%s'", root);
}
