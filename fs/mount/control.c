/* The daemon's side of the commands that act on a mount. */
#include "core/base/text.h"
#include "fs/mount/daemon.h"

#include <unistd.h>

enum { DONE, REFUSED, TROUBLE };
/* A release comes a moment after its close, and an unmount a moment after its seal. */
enum { RELEASE_PATIENCE = 1000, SEAL_TIME = 10000 };

static int say_failure(Daemon *d, int rc, const Err *err, Buf *out)
{
    daemon_refuse(d, NULL, NULL, rc, err);
    text_escape(out, str(err->msg));
    buf_byte(out, '\n');
    return rc == -EINVAL || rc == -EBUSY || rc == -EROFS ? REFUSED : TROUBLE;
}

static int commit(Daemon *d, bool fill_holes, Buf *out)
{
    Err err;
    int rc = edit_commit(&d->editor, fill_holes, &err),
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

static int seal(Daemon *d, bool discard, Buf *out)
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
    d->discard = discard;
    d->sealed_until = clock_steady() + SEAL_TIME;
    return DONE;
}

static int answer(Daemon *d, const Request *request, Buf *out)
{
    Err err;
    int rc;
    switch (request->ask) {
    case ASK_STATUS:
        rc = edit_status(&d->editor, out, &err);
        break;
    case ASK_COMMIT:
        return commit(d, true, out);
    case ASK_REVERT:
        rc = memchr(request->path, '\0', sizeof request->path)
                 ? edit_revert(&d->editor, request->path, &err)
                 : REFUSE(&err, "the path is too long");
        break;
    case ASK_RESTORE:
        rc = edit_restore(&d->editor, out, &err);
        break;
    case ASK_SEAL:
    case ASK_SEAL_DISCARDING:
        return seal(d, request->ask == ASK_SEAL_DISCARDING, out);
    default:
        d->sealed_until = 0;
        return DONE;
    }
    return rc < 0 ? say_failure(d, rc, &err, out) : rc > 0 ? REFUSED : DONE;
}

int control_answer(Daemon *d, const Request *request, Buf *out)
{
    if (request->ask == ASK_PID)
        return getpid();
    daemon_begin_edit(d);
    int64_t deadline =
        clock_steady() + (request->ask == ASK_STATUS ? RELEASE_PATIENCE / 10 : RELEASE_PATIENCE);
    while (d->editor.writers && request->ask != ASK_UNSEAL && daemon_wait(d, deadline))
        continue;
    buf_free(out);
    int code = answer(d, request, out);
    daemon_end_edit(d);
    return code;
}
