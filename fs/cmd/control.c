/* The commands that act on a mount, through its control file. */
#include "core/base/path.h"
#include "core/base/text.h"
#include "fs/cmd/client.h"
#include "fs/cmd/cmd.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <unistd.h>

static int ask_once(const Args *args, Ask what, const char **root, Buf *reply, Err *err)
{
    int control = open_control(args->arena, args->operands[0], true, root, err);
    TRY(control);
    int code = ask(control, what, "", reply, err);
    close(control);
    return code;
}

/* Repeats the daemon's remarks, which must not be missed, unless `shown` has them already. */
static void say_remarks(const Args *args, const Buf *shown)
{
    Buf remarks = {.arena = args->arena}, missing = {.arena = args->arena};
    const char *root;
    Err too_old;
    ask_once(args, ASK_REMARKS, &root, &remarks, &too_old);
    Str rest = buf_view(&remarks);
    for (Str line; (line = text_token(&rest, "\n")).n;)
        if (!memmem(shown->at, shown->n, line.at, line.n))
            buf_printf(&missing, "%.*s\n", (int)line.n, line.at);
    say_lines(&missing, "ckptfs: ");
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
    say_remarks(args, &out);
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
        TRY(unmount(path_absolute(args->arena, folder), IF_IDLE, err));
        say("the daemon of '%s' had ended, and anything that was pending is lost", folder);
        return EXIT_FINDING;
    }
    TRY(control);
    int daemon = pidfd_open(ioctl(control, CONTROL_IOCTL, &(Request){.ask = ASK_PID}), 0);
    int code = ask(control, args->option[OPT_DISCARD] ? ASK_CLOSE_DISCARDING : ASK_CLOSE,
                   isatty(STDIN_FILENO) || isatty(STDERR_FILENO) ? FROM_TERMINAL : "", &reply, err);
    close(control);
    if (code > 0) {
        say("cannot unmount '%s' without losing these; mend or revert them, or give --discard:",
            folder);
        say_lines(&reply, "  ");
    } else if (code == 0 && (code = unmount(root, IF_IDLE, err)) == 0) {
        say_lines(&reply, "ckptfs: ");
        /* The checkpoint stays locked until the daemon has ended. */
        poll(&(struct pollfd){.fd = daemon, .events = POLLIN}, 1, daemon < 0 ? 0 : 60000);
    } else {
        Err ignored;
        ask_once(args, ASK_REOPEN, &root, &reply, &ignored);
    }
    if (daemon >= 0)
        close(daemon);
    return code;
}
