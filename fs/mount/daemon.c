/* A mount's life: opening, detaching and ending. */
#include "fs/mount/daemon.h"

#include "core/base/path.h"
#include "core/base/text.h"
#include "core/base/workers.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

enum { MOST_THREADS = 64 };

/* libfuse's log callback has no argument to carry these in. */
static Err fuse_said;
static bool detached;

int daemon_refuse(Daemon *d, const Node *node, const char *name, int rc, const Err *err)
{
    bool routine =
        rc == -ENOENT || rc == -EXDEV || rc == -ENODATA || rc == -ENOTEMPTY || rc == -EISDIR;
    if (rc >= 0 || routine)
        return -MIN(rc, 0);
    Buf path = {0};
    if (node)
        node_path(&path, node);
    buf_printf(&path, "%s%s", path.n && name ? "/" : "", name ? name : "");
    tree_log(&d->editor.tree, NULL, "%s%s%s", buf_text(&path), path.n ? ": " : "", err->msg);
    buf_free(&path);
    /* The kernel would take ENOSYS for success, and never ask again. */
    return rc == -EBADMSG || rc == -ENOSYS || rc == -ENOEXEC ? EIO : -rc;
}

static void tell(Str text)
{
    for (Str line; (line = text_token(&text, "\n")).n;) {
        if (detached)
            syslog(LOG_WARNING, "%.*s", (int)line.n, line.at);
        else
            fprintf(stderr, "ckptfs: %.*s\n", (int)line.n, line.at);
    }
}

/* Whatever way the mount ended, what is valid is committed and the rest is kept. A writer that was
 * cut off with it has had no flush, and counts as one that was killed. */
static int conclude(Daemon *d, Err *err)
{
    Editor *ed = &d->editor;
    Buf report = {0};
    Err failure;
    if (d->discard && clock_steady() < d->sealed_until)
        return 0;
    ed->share = NULL;
    for (Node *node = ed->tree.nodes; node; node = node->next)
        node->writers = 0;
    if (!ed->batch && (ed->tree.pending || ed->tree.changed) &&
        edit_commit(ed, false, &failure) < 0)
        text_escape(&report, str(failure.msg));
    buf_byte(&report, '\n');
    int rc = edit_save(ed, &report, err);
    tell(buf_view(&report));
    buf_free(&report);
    if (rc < 0 && detached)
        syslog(LOG_ERR, "pending edits are lost: %s", err->msg);
    return rc < 0 ? FAIL_WITHIN(err, rc, "pending edits are lost") : 0;
}

static void hear_fuse(enum fuse_log_level level, const char *format, va_list args)
{
    /* It says some things in pieces, and the first whole line is the cause. */
    size_t n = strlen(fuse_said.msg);
    if (level == FUSE_LOG_DEBUG)
        vfprintf(stderr, format, args);
    else if (!detached && !strchr(fuse_said.msg, '\n'))
        vsnprintf(fuse_said.msg + n, sizeof fuse_said.msg - n, format, args);
}

static int fuse_failure(const char *mountpoint, Err *err)
{
    Str said = text_trim(str(fuse_said.msg));
    return FAIL(err, EIO, "cannot mount on '%s'%s%.*s", mountpoint, said.n ? ": " : "",
                STR_ARG(said));
}

static void detach(void)
{
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= 2 && null >= 0; fd++)
        dup2(null, fd);
    if (null > 2)
        close(null);
    openlog("ckptfs", LOG_PID, LOG_DAEMON);
    detached = true;
    if (chdir("/") < 0)
        syslog(LOG_WARNING, "cannot leave the working folder");
}

static int serve(Daemon *d, struct fuse_session *session, Err *err)
{
    pthread_t gatherer;
    struct fuse_loop_config *config = fuse_loop_cfg_create();
    /* Signals must reach the loop's own threads. */
    bool started = config && thread_start_quiet(&gatherer, daemon_gather, d);
    if (started) {
        fuse_loop_cfg_set_max_threads(config, MOST_THREADS);
        fuse_session_loop_mt(session, config);
        pthread_mutex_lock(&d->editing);
        d->stopping = true;
        pthread_cond_signal(&d->gather);
        pthread_mutex_unlock(&d->editing);
        pthread_join(gatherer, NULL);
    }
    fuse_loop_cfg_destroy(config);
    return started ? 0 : FAIL(err, EAGAIN, "cannot start a thread");
}

static int run_session(Daemon *d, const char *mountpoint, Err *err)
{
    Buf options = {0};
    buf_puts(&options, "subtype=ckptfs,fsname=");
    for (const char *c = d->options.source; *c; c++)
        buf_printf(&options, "%s%c", *c == ',' || *c == '\\' ? "\\" : "", *c);
    const char *extra = d->options.fuse_options ? d->options.fuse_options : "";
    buf_printf(&options, "%s%s%s%s", d->editor.tree.store.writable ? "" : ",ro",
               strstr(extra, "allow_") ? ",default_permissions" : "", *extra ? "," : "", extra);
    struct fuse_args args =
        FUSE_ARGS_INIT(3, ((char *[]){"ckptfs", "-o", (char *)buf_text(&options), NULL}));
    fuse_set_log_func(hear_fuse);
    struct fuse_session *session =
        fuse_session_new(&args, &mount_operations, sizeof mount_operations, d);
    fuse_opt_free_args(&args);
    buf_free(&options);
    if (!session)
        return fuse_failure(mountpoint, err);
    int rc = fuse_set_signal_handlers(session) == 0 && fuse_session_mount(session, mountpoint) == 0
                 ? 0
                 : fuse_failure(mountpoint, err);
    if (rc == 0) {
        if (!d->options.foreground)
            detach();
        rc = serve(d, session, err);
        fuse_session_unmount(session);
        if (rc == 0 && d->editor.tree.store.writable)
            rc = conclude(d, err);
    }
    fuse_remove_signal_handlers(session);
    fuse_session_destroy(session);
    return rc;
}

static void announce(Daemon *d)
{
    Buf unsaved = {0};
    if (d->editor.tree.store.writable)
        edit_find_unsaved(&d->editor, &unsaved);
    if (unsaved.n)
        tree_log(&d->editor.tree, NULL,
                 "'%s' holds edits that were not saved; 'ckptfs restore' brings them back",
                 buf_text(&unsaved));
    buf_free(&unsaved);
    tell(buf_view(&d->editor.tree.log));
}

/* With allow_other, others may do through the mount no more than with every file of the checkpoint.
 */
static void copy_permissions(Daemon *d)
{
    const Model *model = d->editor.tree.store.model;
    mode_t allowed = 0777;
    d->uid = geteuid();
    d->gid = getegid();
    for (size_t i = 0; i < model->sources.n; i++) {
        const struct stat *st = &model->sources.at[i]->seen;
        allowed &= 0700 | (st->st_mode & 07) |
                   (st->st_gid == d->gid ? st->st_mode & 070 : (st->st_mode & 07) << 3);
    }
    d->mode_mask = S_IFMT | allowed | (allowed & 0444) >> 2;
}

static int open_and_serve(const char *checkpoint, const char *mountpoint,
                          const MountOptions *options, int ready, Err *err)
{
    static Daemon d;
    d = (Daemon){.editor.batch = options->batch, .options = *options, .ready = ready};
    daemon_init_locks(&d);
    int rc = edit_open_store(&d.editor, checkpoint, &options->store, err);
    const Store *store = &d.editor.tree.store;
    const Model *models[] = {store->model, store->input};
    for (size_t m = 0; rc == 0 && m < (store->input ? 2U : 1U); m++)
        for (size_t i = 0; rc == 0 && i < models[m]->sources.n; i++)
            if (path_below(mountpoint, models[m]->sources.at[i]->path) ||
                path_below(mountpoint, models[m]->sources.at[i]->real))
                rc = FAIL(err, ELOOP, "cannot mount on '%s': the checkpoint is inside it",
                          mountpoint);
    if (rc == 0) {
        copy_permissions(&d);
        announce(&d);
        rc = run_session(&d, mountpoint, err);
    }
    edit_close_store(&d.editor);
    return rc;
}

static int check_mountpoint(const char *given, char resolved[PATH_MAX], Err *err)
{
    struct stat st;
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

int mount_run(const char *checkpoint, const char *mountpoint, const MountOptions *options, Err *err)
{
    char resolved[PATH_MAX], byte;
    int ready[2], status;
    TRY(check_mountpoint(mountpoint, resolved, err));
    if (options->foreground)
        return open_and_serve(checkpoint, resolved, options, -1, err);
    pid_t child = pipe2(ready, O_CLOEXEC) < 0 ? -1 : fork();
    if (child < 0)
        return FAIL_ERRNO(err, "cannot start the daemon");
    if (child == 0) {
        /* A descriptor that it kept would hold up whoever waits for the end of a pipe. */
        int own = dup3(ready[1], ready[1] == 3 ? 4 : 3, O_CLOEXEC);
        close_range(own == 3 ? 4 : 5, ~0U, 0);
        setsid();
        return open_and_serve(checkpoint, resolved, options, own, err);
    }
    close(ready[1]);
    ssize_t answered = read(ready[0], &byte, 1);
    close(ready[0]);
    if (answered == 1)
        return 0;
    /* It has said what went wrong, and its exit code is ours. */
    waitpid(child, &status, 0);
    return WIFEXITED(status) && WEXITSTATUS(status)
               ? WEXITSTATUS(status)
               : FAIL(err, EIO, "the daemon ended before the mount answered");
}
