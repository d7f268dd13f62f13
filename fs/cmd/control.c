/* The commands that act on a mount, through its control file. */
#include "core/base/path.h"
#include "core/base/text.h"
#include "fs/cmd/cmd.h"
#include "fs/mount/protocol.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* Opens the control file of the mount that `folder` is the root of, or with `within`, is in. */
static int open_control(Arena *arena, const char *folder, bool within, const char **root, Err *err)
{
    struct stat st;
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

static int read_all(int fd, Buf *out, Err *err)
{
    char chunk[1 << 16];
    for (off_t at = 0;;) {
        ssize_t n = pread(fd, chunk, sizeof chunk, at);
        if (n <= 0)
            return n < 0 ? FAIL_ERRNO(err, "cannot hear the daemon") : 0;
        buf_add(out, chunk, (size_t)n);
        at += n;
    }
}

/* Returns the exit code that the daemon gives, and appends what it says. */
static int ask(int control, Ask what, const char *path, Buf *reply, Err *err)
{
    Request request = {.ask = what};
    if (snprintf(request.path, sizeof request.path, "%s", path) >= (int)sizeof request.path)
        return FAIL(err, ENAMETOOLONG, "the path is too long");
    int code = ioctl(control, CONTROL_IOCTL, &request);
    if (code < 0 && errno == EINVAL)
        return FAIL(err, ENOTSUP, "the mount's daemon is too old for this command; mount it again");
    if (code < 0)
        return FAIL_ERRNO(err, "cannot reach the daemon");
    TRY(read_all(control, reply, err));
    return code;
}

/* The daemon has escaped these lines already. */
static void say_lines(const Buf *lines, const char *indent)
{
    Str rest = buf_view(lines);
    for (Str line; (line = text_token(&rest, "\n")).n;)
        fprintf(stderr, "%s%.*s\n", indent, (int)line.n, line.at);
}

static int ask_once(const Args *args, Ask what, const char **root, Buf *reply, Err *err)
{
    int control = open_control(args->arena, args->operands[0], true, root, err);
    TRY(control);
    int code = ask(control, what, "", reply, err);
    close(control);
    return code;
}

int cmd_status(const Args *args, Err *err)
{
    enum { RECENT = 10 };
    Buf out = {.arena = args->arena}, log = {.arena = args->arena};
    const char *root;
    int code = ask_once(args, ASK_STATUS, &root, &out, err);
    TRY(code);
    buf_puts(&out, out.n ? "" : "nothing is pending\n");
    int fd = open(path_join(args->arena, root, ".ckptfs/log"), O_RDONLY | O_CLOEXEC);
    int rc = read_all(fd, &log, err);
    if (fd >= 0)
        close(fd);
    TRY(rc);
    size_t start = log.n;
    for (int lines = 0; start > 0 && (log.at[start - 1] != '\n' || lines++ < RECENT);)
        start--;
    Str rest = str_from(buf_view(&log), start);
    buf_puts(&out, rest.n ? "\nlog:\n" : "");
    for (Str line; (line = text_token(&rest, "\n")).n;)
        buf_printf(&out, "  %.*s\n", (int)line.n, line.at);
    TRY(write_out(buf_view(&out), err));
    return code;
}

int cmd_commit(const Args *args, Err *err)
{
    Buf reply = {.arena = args->arena};
    const char *root;
    int code = ask_once(args, ASK_COMMIT, &root, &reply, err);
    if (code > 0)
        say("not everything is committed:");
    say_lines(&reply, "  ");
    return code;
}

int cmd_restore(const Args *args, Err *err)
{
    Buf reply = {.arena = args->arena};
    const char *root;
    int code = ask_once(args, ASK_RESTORE, &root, &reply, err);
    say_lines(&reply, "ckptfs: ");
    return code;
}

/* A path is taken from the working folder if that leads into the mount, else from its root. */
static const char *path_in_mount(Arena *arena, const char *root, const char *path)
{
    const char *absolute = path_absolute(arena, path), *below = path_below(root, absolute);
    if (!below && strcmp(absolute, root) != 0)
        below = path_below(root, absolute = path_absolute(arena, path_join(arena, root, path)));
    return below ? below : strcmp(absolute, root) == 0 ? "" : path;
}

int cmd_revert(const Args *args, Err *err)
{
    Buf reply = {.arena = args->arena};
    const char *root;
    int control = open_control(args->arena, args->operands[0], true, &root, err), worst = 0;
    TRY(control);
    for (size_t i = args->n > 1; i < args->n && worst >= 0; i++) {
        int code = ask(control, ASK_REVERT, path_in_mount(args->arena, root, args->operands[i]),
                       &reply, err);
        worst = code < 0 ? code : MAX(worst, code);
    }
    close(control);
    say_lines(&reply, "ckptfs: ");
    return worst;
}

static int detach(const char *root, Err *err)
{
    if (umount2(root, UMOUNT_NOFOLLOW) == 0)
        return 0;
    if (errno != EPERM)
        return FAIL_ERRNO(err, "cannot unmount '%s'", root);
    pid_t child;
    int status;
    errno = posix_spawnp(&child, "fusermount3", NULL, NULL,
                         (char *[]){"fusermount3", "-u", "--", (char *)root, NULL}, environ);
    if (errno || waitpid(child, &status, 0) < 0)
        return FAIL_ERRNO(err, "cannot run fusermount3");
    return status == 0 ? 0 : FAIL(err, EBUSY, "cannot unmount '%s'", root);
}

/* The daemon commits everything and then refuses edits, so none can slip in before the unmount.
 */
int cmd_umount(const Args *args, Err *err)
{
    Buf reply = {.arena = args->arena};
    const char *folder = args->operands[0], *root = folder;
    int control = open_control(args->arena, folder, false, &root, err);
    if (control == -ENOTCONN ||
        (control == -ENOTTY && access(path_join(args->arena, folder, CONTROL_FILE), F_OK) < 0 &&
         errno == ENOTCONN)) {
        TRY(detach(path_absolute(args->arena, folder), err));
        say("the daemon of '%s' had ended, and anything that was pending is lost", folder);
        return EXIT_FINDING;
    }
    TRY(control);
    int daemon = pidfd_open(ioctl(control, CONTROL_IOCTL, &(Request){.ask = ASK_PID}), 0);
    int code =
        ask(control, args->option[OPT_DISCARD] ? ASK_CLOSE_DISCARDING : ASK_CLOSE, "", &reply, err);
    close(control);
    if (code > 0) {
        say("cannot unmount '%s' without losing these; mend or revert them, or give --discard:",
            folder);
        say_lines(&reply, "  ");
    } else if (code == 0 && (code = detach(root, err)) == 0) {
        say_lines(&reply, "ckptfs: ");
        /* Its lock goes with it. */
        poll(&(struct pollfd){.fd = daemon, .events = POLLIN}, 1, daemon < 0 ? 0 : 60000);
    } else {
        Err ignored;
        ask_once(args, ASK_REOPEN, &root, &reply, &ignored);
    }
    if (daemon >= 0)
        close(daemon);
    return code;
}
