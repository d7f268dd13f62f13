/* edit: a command in a private mount, whose changes are committed together or not at all.
 *
 * The daemon is a child, and commits only if it is told to once the mount is gone. So nothing can
 * write after the verdict, and if this process is killed, the changes are kept and not committed.
 */
#include "core/base/clock.h"
#include "core/base/path.h"
#include "core/blob/spill.h"
#include "core/remote/url.h"
#include "fs/cmd/client.h"
#include "fs/cmd/options.h"
#include "fs/mount/mount.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOT_RUNNABLE = 126, NOT_FOUND = 127, BY_SIGNAL = 128 };
/* How long a command has to end after a signal. */
enum { SIGNAL_PATIENCE_SECONDS = 2 };
/* How long the command's children have to leave the folder once it has ended, in milliseconds. */
enum { BUSY_PATIENCE = 1000, BUSY_PAUSE = 20 };

typedef struct {
    const Args *args;
    const char *folder;
    sigset_t watched, before; /* the signals that are blocked and waited for, and the old mask */
    int signal;               /* the one that has interrupted the edit, or 0 */
} Edit;

static int exit_code(int status)
{
    return WIFEXITED(status) ? WEXITSTATUS(status) : BY_SIGNAL + WTERMSIG(status);
}

/* A signal that was ignored when ckptfs started, as under nohup, stays ignored. */
static void watch_signals(Edit *e)
{
    static const int interrupting[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    struct sigaction action;
    sigemptyset(&e->watched);
    sigaddset(&e->watched, SIGCHLD);
    for (size_t i = 0; i < COUNT(interrupting); i++)
        if (sigaction(interrupting[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&e->watched, interrupting[i]);
    sigprocmask(SIG_BLOCK, &e->watched, &e->before);
}

static _Noreturn void become_command(const Edit *e, char **command, const char *caller)
{
    sigprocmask(SIG_SETMASK, &e->before, NULL);
    signal(SIGXFSZ, SIG_DFL);
    if (setenv("OLDPWD", caller, 1) == 0 && setenv("PWD", e->folder, 1) == 0 &&
        chdir(e->folder) == 0)
        execvp(command[0], command);
    int failure = errno;
    say("cannot run '%s': %s", command[0], strerror(failure));
    _exit(failure == ENOENT ? NOT_FOUND : NOT_RUNNABLE);
}

/* Gives the command's exit code. A terminal sends its signals to the command too, but kill does
 * not. */
static int run_command(Edit *e, char **command, Err *err)
{
    Arena *arena = e->args->arena;
    const char *caller = path_real(arena, ".");
    siginfo_t info;
    int status;
    /* The mount holds no programs, so ./script.sh can only mean the caller's. */
    if (strchr(command[0], '/'))
        command[0] = (char *)path_absolute(arena, command[0]);
    pid_t child = fork();
    if (child < 0)
        return FAIL_ERRNO(err, "cannot run '%s'", command[0]);
    if (child == 0)
        become_command(e, command, caller);
    while (waitpid(child, &status, WNOHANG) != child) {
        int got = sigtimedwait(&e->watched, &info,
                               e->signal ? &(struct timespec){SIGNAL_PATIENCE_SECONDS, 0} : NULL);
        if (got < 0 && errno == EAGAIN)
            return BY_SIGNAL + e->signal;
        if (got < 0 || got == SIGCHLD)
            continue;
        e->signal = got;
        if (info.si_code != SI_KERNEL)
            kill(child, got);
    }
    return exit_code(status);
}

/* Shows the changes, and gives 0 if there are none or the user wants them. */
static int ask_user(Edit *e, Err *err)
{
    Buf changes = {.arena = e->args->arena};
    char answer[16] = "";
    const char *root;
    int control = open_control(e->args->arena, e->folder, false, &root, err);
    TRY(control);
    int pending = ask(control, ASK_STATUS, "", &changes, err);
    close(control);
    if (pending <= 0)
        return pending;
    say_lines(&changes, "  ");
    fputs("ckptfs: commit these changes? [y/N] ", stderr);
    /* If Ctrl-C ends this process here, the daemon unmounts and keeps the changes. */
    sigprocmask(SIG_SETMASK, &e->before, NULL);
    bool answered = fgets(answer, sizeof answer, stdin);
    sigprocmask(SIG_BLOCK, &e->watched, NULL);
    fputs(answered && isatty(STDIN_FILENO) ? "" : "\n", stderr);
    answer[strcspn(answer, " \r\n")] = '\0';
    return strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0 ? 0 : EXIT_FINDING;
}

static int run_shell(Edit *e, Err *err)
{
    char *shell = getenv("SHELL");
    say("this shell is in a private mount of '%s'; leave it to see the changes and commit them",
        url_shown(e->args->arena, e->args->operands[0]));
    TRY(run_command(e, (char *[]){shell && *shell ? shell : "/bin/sh", NULL}, err));
    return e->signal ? 0 : ask_user(e, err);
}

static bool unmount_when_idle(const Edit *e)
{
    Err failure;
    for (int64_t deadline = clock_steady() + BUSY_PATIENCE;; usleep(BUSY_PAUSE * 1000)) {
        int rc = unmount(e->folder, IF_IDLE_QUIETLY, &failure);
        if (rc == 0)
            return true;
        if (rc == -EBUSY && clock_steady() < deadline)
            continue;
        say("%s", rc == -EBUSY ? "a program is still at work in the mount, so nothing is committed"
                               : failure.msg);
        return false;
    }
}

static void note_late_signal(Edit *e)
{
    for (int got; (got = sigtimedwait(&e->watched, NULL, &(struct timespec){0})) > 0;)
        e->signal = got == SIGCHLD ? e->signal : got;
}

static int oversee(Edit *e, pid_t daemon, int socket, Err *err)
{
    char **command = e->args->command;
    Err ignored;
    int status;
    watch_signals(e);
    int code = command && *command ? run_command(e, command, err) : run_shell(e, err);
    bool unmounted = code == 0 && !e->signal && unmount_when_idle(e);
    note_late_signal(e);
    bool commit = unmounted && !e->signal;
    if (e->signal)
        say("the edit was interrupted, so nothing is committed");
    else if (code > 0)
        say("%snothing is committed", command && *command ? "the command failed, so " : "");
    /* A busy mount lasts until its daemon has closed the connection. */
    if (!unmounted)
        kill(daemon, SIGTERM);
    send(socket, commit ? &(char){VERDICT_COMMIT} : &(char){VERDICT_KEEP}, 1, MSG_NOSIGNAL);
    waitpid(daemon, &status, 0);
    if (!unmounted && rmdir(e->folder) < 0 && errno == EBUSY)
        unmount(e->folder, EVEN_IF_BUSY, &ignored);
    if (!WIFEXITED(status) && code >= 0)
        return FAIL(err, EIO, "the daemon was killed by signal %d", WTERMSIG(status));
    return e->signal ? BY_SIGNAL + e->signal
           : code    ? code
           : commit  ? exit_code(status)
                     : EXIT_FINDING;
}

static void remove_folder(void *folder)
{
    rmdir(folder);
}

int cmd_edit(const Args *args, Err *err)
{
    MountOptions chosen;
    int sockets[2], status;
    char *folder =
        arena_printf(args->arena, "%s/ckptfs-edit-XXXXXX", path_real(args->arena, spill_folder()));
    Edit e = {.args = args, .folder = folder};
    TRY(parse_mount_options(args, &chosen, err));
    if (!mkdtemp(folder))
        return FAIL_ERRNO(err, "cannot make a folder in '%s'", spill_folder());
    arena_defer(args->arena, remove_folder, folder);
    signal(SIGCHLD, SIG_DFL);
    pid_t daemon = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0 ? -1 : fork();
    if (daemon < 0)
        return FAIL_ERRNO(err, "cannot start the daemon");
    close(sockets[daemon == 0 ? 0 : 1]);
    if (daemon == 0) {
        setsid();
        signal(SIGTERM, SIG_DFL);
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        chosen.batch = chosen.foreground = true;
        chosen.overseer = sockets[1];
        return mount_run(args->operands[0], folder, &chosen, err);
    }
    /* A daemon that ends before it answers has said why. */
    int rc = read(sockets[0], &(char){0}, 1) == 1 ? oversee(&e, daemon, sockets[0], err)
             : waitpid(daemon, &status, 0) > 0 && status
                 ? exit_code(status)
                 : FAIL(err, EIO, "the daemon ended before the mount was ready");
    close(sockets[0]);
    rmdir(folder);
    if (rc == 0 && chosen.store.output)
        say("wrote the copy to '%s'", chosen.store.output);
    if (e.signal && e.signal != SIGQUIT) {
        sigprocmask(SIG_SETMASK, &e.before, NULL);
        raise(e.signal);
    }
    return rc;
}
