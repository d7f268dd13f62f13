#include "fs/mount/mount.h"

#include "core/base/path.h"
#include "core/base/text.h"
#include "core/base/workers.h"
#include "core/blob/spill.h"
#include "fs/edit/restore.h"
#include "fs/mount/conclude.h"
#include "fs/mount/mountpoint.h"
#include "fs/mount/operations.h"
#include "fs/mount/waiting.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

/* libfuse's log callback has no argument to carry these in. */
static Err fuse_said;
static bool detached;

static void tell(Str text)
{
    for (Str line; (line = text_token(&text, "\n")).n;) {
        if (detached)
            syslog(LOG_WARNING, "%.*s", (int)line.n, line.at);
        else
            fprintf(stderr, "ckptfs: %.*s\n", (int)line.n, line.at);
    }
}

static int conclude(Daemon *d, Err *err)
{
    Buf report = {0};
    int rc = daemon_conclude(d, &report, err);
    tell(buf_view(&report));
    buf_free(&report);
    if (rc < 0 && detached)
        syslog(LOG_ERR, "%s", err->msg);
    return rc;
}

static void hear_fuse(enum fuse_log_level level, const char *format, va_list args)
{
    /* libfuse says some things in pieces, and the first whole line is the cause. */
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

static int serve(Daemon *d, const char *mountpoint, Err *err)
{
    pthread_t gatherer;
    struct fuse_loop_config *config = fuse_loop_cfg_create();
    /* Signals must reach the loop's own threads. */
    bool started = config && thread_start_quiet(&gatherer, daemon_gather, d);
    int rc = started ? 0 : FAIL(err, EAGAIN, "cannot start a thread");
    if (started) {
        fuse_loop_cfg_set_max_threads(config, MOST_THREADS);
        if (fuse_session_loop_mt(d->session, config) == -EPROTO)
            rc = fuse_failure(mountpoint, err);
        daemon_stop_gathering(d);
        pthread_join(gatherer, NULL);
    }
    fuse_loop_cfg_destroy(config);
    return rc;
}

static int run_session(Daemon *d, const char *mountpoint, Err *err)
{
    Buf options = {0};
    buf_puts(&options, "subtype=ckptfs,fsname=");
    for (const char *c = d->options.device; *c; c++)
        buf_printf(&options, "%s%c", *c == ',' || *c == '\\' ? "\\" : "", *c);
    const char *extra = d->options.fuse_options ? d->options.fuse_options : "";
    buf_printf(&options, "%s%s%s%s", d->editor.tree.store.writable ? "" : ",ro",
               strstr(extra, "allow_") ? ",default_permissions" : "", *extra ? "," : "", extra);
    struct fuse_args args =
        FUSE_ARGS_INIT(3, ((char *[]){"ckptfs", "-o", (char *)buf_text(&options), NULL}));
    fuse_set_log_func(hear_fuse);
    struct fuse_session *session = d->session =
        fuse_session_new(&args, &mount_operations, sizeof mount_operations, d);
    fuse_opt_free_args(&args);
    buf_free(&options);
    if (!session)
        return fuse_failure(mountpoint, err);
    /* Loading may have taken long enough for another mount to get there first. */
    int rc = mountpoint_check_free(mountpoint, err);
    if (rc == 0 &&
        (fuse_set_signal_handlers(session) < 0 || fuse_session_mount(session, mountpoint) < 0))
        rc = fuse_failure(mountpoint, err);
    if (rc == 0) {
        if (!d->options.foreground)
            detach();
        rc = serve(d, mountpoint, err);
        kernel_cache_end(&d->cache);
        fuse_session_unmount(session);
        if (rc == 0 && d->editor.tree.store.writable)
            rc = conclude(d, err);
    }
    fuse_remove_signal_handlers(session);
    fuse_session_destroy(session);
    return rc;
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

static bool is_within(const char *folder, const char *path)
{
    return path && (strcmp(folder, path) == 0 || path_below(folder, path));
}

/* The daemon would wait for itself if it used a file below its own mount. */
static int check_outside(const Store *store, const char *mountpoint, Err *err)
{
    const Model *models[] = {store->model, store->input};
    const char *inside = NULL;
    char temporary[PATH_MAX];
    if (is_within(mountpoint, realpath(spill_folder(), temporary)))
        inside = "the folder for temporary files, TMPDIR,";
    if (is_within(mountpoint, store->history.place.root))
        inside = "the history folder";
    for (size_t m = 0; m < (store->input ? 2U : 1U); m++)
        for (size_t i = 0; i < models[m]->sources.n; i++)
            if (path_below(mountpoint, models[m]->sources.at[i]->path) ||
                path_below(mountpoint, models[m]->sources.at[i]->real))
                inside = "the checkpoint";
    return inside ? FAIL(err, ELOOP, "cannot mount on '%s': %s is inside it", mountpoint, inside)
                  : 0;
}

static int open_and_serve(const char *checkpoint, const char *mountpoint,
                          const MountOptions *options, int ready, Err *err)
{
    static Daemon d;
    d = (Daemon){.editor.batch = options->batch, .options = *options, .ready = ready};
    daemon_init(&d);
    waiting_init();
    int rc = editor_open(&d.editor, checkpoint, &options->store, err);
    const Store *store = &d.editor.tree.store;
    checkpoint = path_is_address(checkpoint) ? options->device : checkpoint;
    if (!options->foreground)
        prctl(PR_SET_PDEATHSIG, 0);
    if (rc == 0)
        rc = check_outside(&d.editor.tree.store, mountpoint, err);
    if (rc == 0 && options->overseer && !store->writable && store->model->why_read_only)
        rc = REFUSE(err, "'%s' is read-only, as %s; -o output=PATH commits edits to a copy",
                    checkpoint, store->model->why_read_only);
    if (rc == 0 && options->overseer && !store->writable)
        rc = REFUSE(err, "'%s' %s; -o output=PATH commits edits to a copy", checkpoint,
                    store->model->past ? "is an earlier state" : "cannot be written to");
    if (rc == 0) {
        copy_permissions(&d);
        edit_mention_unsaved(&d.editor);
        tell(buf_view(&d.editor.tree.log));
        d.log_told = d.editor.tree.log.n;
        rc = run_session(&d, mountpoint, err);
    }
    editor_close(&d.editor);
    return rc;
}

int mount_run(const char *checkpoint, const char *mountpoint, const MountOptions *options, Err *err)
{
    char resolved[PATH_MAX], byte;
    int ready[2], status;
    TRY(mountpoint_resolve(mountpoint, resolved, err));
    TRY(mountpoint_check_free(resolved, err));
    if (options->foreground)
        return open_and_serve(checkpoint, resolved, options,
                              options->overseer ? fcntl(options->overseer, F_DUPFD_CLOEXEC, 0) : -1,
                              err);
    pid_t child = pipe2(ready, O_CLOEXEC) < 0 ? -1 : fork();
    if (child < 0)
        return FAIL_ERRNO(err, "cannot start the daemon");
    if (child == 0) {
        /* A descriptor that the daemon kept would hold up whoever waits for the end of a pipe. */
        int own = dup3(ready[1], ready[1] == 3 ? 4 : 3, O_CLOEXEC);
        close_range(own == 3 ? 4 : 5, ~0U, 0);
        setsid();
        /* Ctrl-C ends the parent, and is to end a load that waits for a server as well. */
        if (path_is_address(checkpoint))
            prctl(PR_SET_PDEATHSIG, SIGKILL);
        return open_and_serve(checkpoint, resolved, options, own, err);
    }
    close(ready[1]);
    ssize_t answered = read(ready[0], &byte, 1);
    close(ready[0]);
    if (answered == 1 && mountpoint_answers(resolved))
        return 0;
    /* The daemon has said what went wrong, and its exit code is ours. */
    waitpid(child, &status, 0);
    return WIFEXITED(status) && WEXITSTATUS(status)
               ? WEXITSTATUS(status)
               : FAIL(err, EIO, "the daemon ended before the mount answered");
}
