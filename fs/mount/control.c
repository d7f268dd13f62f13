#include "fs/mount/control.h"

#include "core/base/text.h"
#include "fs/edit/commit.h"
#include "fs/edit/restore.h"
#include "fs/edit/revert.h"
#include "fs/edit/save.h"
#include "fs/edit/status.h"

#include <unistd.h>

enum { DONE, REFUSED, TROUBLE };
/* A release comes a moment after its close, and an unmount a moment after the request to close. */
enum { RELEASE_PATIENCE = 1000, CLOSING_TIME = 10000 };

static int say_failure(Daemon *d, int rc, const Err *err, Buf *out)
{
    daemon_refuse(d, NULL, NULL, rc, err);
    text_escape(out, str(err->msg));
    buf_byte(out, '\n');
    return rc == -EINVAL || rc == -EBUSY || rc == -EROFS ? REFUSED : TROUBLE;
}

static int commit(Daemon *d, bool zeros, Buf *out)
{
    Err err;
    int rc = edit_commit(&d->editor, zeros, &err),
        code = rc < 0 ? say_failure(d, rc, &err, out) : DONE;
    if (code == DONE || d->editor.failure)
        buf_cut(out, 0);
    int pending = edit_status(&d->editor, out, &err);
    if (pending < 0)
        return say_failure(d, pending, &err, out);
    if (code != DONE && out->n == 0)
        buf_printf(out, "%s\n", d->editor.failure ? d->editor.failure : "the commit failed");
    return MAX(code, pending ? REFUSED : DONE);
}

static int close_mount(Daemon *d, bool discard, Buf *out)
{
    Err err;
    if (d->editor.writers) {
        buf_puts(out, "a file is still open for writing\n");
        return REFUSED;
    }
    int code = discard && d->editor.batch ? DONE : commit(d, false, out);
    if (code != DONE && !discard)
        return code;
    buf_cut(out, 0);
    buf_puts(out, discard ? "discarded:\n" : "");
    if (discard && edit_status(&d->editor, out, &err) == 0)
        buf_cut(out, 0);
    int rc = discard ? 0 : edit_save(&d->editor, out, &err);
    if (rc < 0)
        return say_failure(d, rc, &err, out);
    d->closing_until = clock_steady() + CLOSING_TIME;
    return DONE;
}

static int exit_code(Daemon *d, int rc, const Err *err, Buf *out)
{
    return rc < 0 ? say_failure(d, rc, err, out) : rc > 0 ? REFUSED : DONE;
}

static int answer_status(Daemon *d, const Request *request, Buf *out)
{
    Err err;
    return exit_code(d, edit_status(&d->editor, out, &err), &err, out);
}

static int answer_commit(Daemon *d, const Request *request, Buf *out)
{
    return commit(d, true, out);
}

static int answer_revert(Daemon *d, const Request *request, Buf *out)
{
    Err err;
    int rc = memchr(request->path, '\0', sizeof request->path)
                 ? edit_revert(&d->editor, request->path, &err)
                 : REFUSE(&err, "the path is too long");
    return exit_code(d, rc, &err, out);
}

static int answer_restore(Daemon *d, const Request *request, Buf *out)
{
    Err err;
    int rc = daemon_check_open(d, &err);
    return exit_code(d, rc < 0 ? rc : edit_restore(&d->editor, out, &err), &err, out);
}

static int answer_close(Daemon *d, const Request *request, Buf *out)
{
    return close_mount(d, request->ask == ASK_CLOSE_DISCARDING, out);
}

static int answer_reopen(Daemon *d, const Request *request, Buf *out)
{
    d->closing_until = 0;
    return DONE;
}

int control_answer(Daemon *d, const Request *request, Handle *handle)
{
    static const struct {
        int (*answer)(Daemon *d, const Request *request, Buf *out);
        int patience; /* how long it waits for writers to close their files */
    } asks[ASK_COUNT] = {
        [ASK_STATUS] = {answer_status, RELEASE_PATIENCE / 10},
        [ASK_COMMIT] = {answer_commit, RELEASE_PATIENCE},
        [ASK_REVERT] = {answer_revert, RELEASE_PATIENCE},
        [ASK_RESTORE] = {answer_restore, RELEASE_PATIENCE},
        [ASK_CLOSE] = {answer_close, RELEASE_PATIENCE},
        [ASK_CLOSE_DISCARDING] = {answer_close, RELEASE_PATIENCE},
        [ASK_REOPEN] = {answer_reopen, 0},
    };
    Buf out = {0};
    uint32_t ask = request->ask;
    if (ask >= ASK_COUNT || !asks[ask].answer)
        return ask == ASK_PID ? getpid() : -EINVAL;
    daemon_begin_edit(d);
    int64_t deadline = clock_steady() + asks[ask].patience;
    while (d->editor.writers && daemon_wait(d, deadline))
        continue;
    int code = asks[ask].answer(d, request, &out);
    buf_free(&handle->text);
    handle->text = out;
    daemon_end_edit(d);
    return code;
}
