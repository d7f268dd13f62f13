#include "fs/mount/control.h"

#include "core/base/text.h"
#include "fs/edit/commit.h"
#include "fs/edit/prune.h"
#include "fs/edit/restore.h"
#include "fs/edit/revert.h"
#include "fs/edit/save.h"
#include "fs/edit/status.h"
#include "fs/edit/step.h"
#include "fs/edit/undo.h"
#include "fs/mount/waiting.h"

#include <stdlib.h>
#include <unistd.h>

enum { DONE, REFUSED, TROUBLE };
/* A release comes a moment after its close, and an unmount a moment after the request to close. */
enum { RELEASE_PATIENCE = 1000, CLOSING_TIME = 10000 };

static int say_failure(Daemon *d, int rc, const Err *err, Buf *out)
{
    daemon_refuse(d, NULL, NULL, rc, err);
    text_line(out, str(err->msg));
    return rc == -EINVAL || rc == -EBUSY || rc == -EROFS ? REFUSED : TROUBLE;
}

static int commit(Daemon *d, Consent consent, Buf *out)
{
    Err err;
    int rc = edit_commit(&d->editor, consent, &err),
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

static int close_mount(Daemon *d, bool discard, Consent consent, Buf *out)
{
    Err err;
    if (d->editor.writers) {
        buf_puts(out, "a file is still open for writing\n");
        return REFUSED;
    }
    int code = discard && d->editor.batch ? DONE : commit(d, consent, out);
    if (code != DONE && !discard)
        return code;
    buf_cut(out, 0);
    buf_puts(out, discard ? "discarded:\n" : "");
    if (discard && edit_last_status(&d->editor, out, &err) == 0)
        buf_cut(out, 0);
    int rc = discard ? 0 : edit_save(&d->editor, UNSAVED_BESIDE, out, &err);
    if (rc < 0)
        return say_failure(d, rc, &err, out);
    edit_remarks(&d->editor, out);
    d->closing_until = clock_steady() + CLOSING_TIME;
    waiting_dismiss(d);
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
    return commit(d, CONSENT_TO_ZEROS, out);
}

static int answer_revert(Daemon *d, const Request *request, Buf *out)
{
    Err err;
    uint64_t before = d->editor.tree.revision;
    int rc = edit_revert(&d->editor, request->path, &err);
    if (rc == 0 && d->editor.tree.revision == before) {
        buf_puts(out, *request->path ? "nothing is pending in " : "nothing is pending");
        text_escape(out, str(request->path));
        buf_puts(out, "; 'ckptfs undo' takes back what is already committed\n");
    }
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
    bool discard = request->ask == ASK_CLOSE_DISCARDING,
         word = !discard && strcmp(request->path, FROM_TERMINAL) != 0;
    return close_mount(d, discard, word ? CONSENT_TO_EMPTY : CONSENT_NONE, out);
}

static int answer_reopen(Daemon *d, const Request *request, Buf *out)
{
    d->closing_until = 0;
    return DONE;
}

static int answer_remarks(Daemon *d, const Request *request, Buf *out)
{
    edit_remarks(&d->editor, out);
    return DONE;
}

/* A history that cannot be used is a refusal, whatever the cause. */
static int history_code(Daemon *d, int rc, const Err *err, Buf *out)
{
    return exit_code(d, past_refusal(rc), err, out);
}

static int answer_history(Daemon *d, const Request *request, Buf *out)
{
    Err err;
    int rc = request->ask == ASK_CLEAR_HISTORY
                 ? UNLOCKED(&d->editor.tree, history_clear(&d->editor.tree.store.history, &err))
                 : edit_history(&d->editor, request->ask == ASK_HISTORY_AS_JSON, out, &err);
    return history_code(d, rc, &err, out);
}

static int answer_undo(Daemon *d, const Request *request, Buf *out)
{
    Travel travel = {request->ask == ASK_REDO ? REDO : UNDO, strtoull(request->path, NULL, 10),
                     request->ask == ASK_UNDO_BY_FORCE};
    Err err;
    int rc = daemon_check_open(d, &err);
    return history_code(d, rc < 0 ? rc : edit_undo(&d->editor, travel, out, &err), &err, out);
}

/* Under batch, the removals wait with everything else. */
static int answer_prune(Daemon *d, const Request *request, Buf *out)
{
    Buf summary = {0};
    Err err;
    int rc = daemon_check_open(d, &err);
    rc = rc < 0 ? rc : edit_prune(&d->editor, &summary, &err);
    int code = rc < 0            ? say_failure(d, rc, &err, out)
               : d->editor.batch ? DONE
                                 : commit(d, CONSENT_TO_EMPTY, out);
    if (code == DONE)
        buf_str(out, buf_view(&summary));
    buf_free(&summary);
    return code;
}

static int refuse_inside_edit(Daemon *d, const Request *request, Buf *out)
{
    buf_puts(out,
             "this mount belongs to 'ckptfs edit', which commits when its command has ended\n");
    return REFUSED;
}

int control_answer(Daemon *d, const Request *request, Handle *handle)
{
    static const struct {
        int (*answer)(Daemon *d, const Request *request, Buf *out);
        int patience; /* how long it waits for writers to close their files */
        bool commits;
    } asks[ASK_COUNT] = {
        [ASK_STATUS] = {answer_status, RELEASE_PATIENCE / 10, false},
        [ASK_COMMIT] = {answer_commit, RELEASE_PATIENCE, true},
        [ASK_REVERT] = {answer_revert, RELEASE_PATIENCE, false},
        [ASK_RESTORE] = {answer_restore, RELEASE_PATIENCE, false},
        [ASK_CLOSE] = {answer_close, RELEASE_PATIENCE, true},
        [ASK_CLOSE_DISCARDING] = {answer_close, RELEASE_PATIENCE, true},
        [ASK_REOPEN] = {answer_reopen, 0, false},
        [ASK_REMARKS] = {answer_remarks, 0, false},
        [ASK_HISTORY] = {answer_history, 0, false},
        [ASK_HISTORY_AS_JSON] = {answer_history, 0, false},
        [ASK_CLEAR_HISTORY] = {answer_history, 0, false},
        [ASK_UNDO] = {answer_undo, RELEASE_PATIENCE, true},
        [ASK_UNDO_BY_FORCE] = {answer_undo, RELEASE_PATIENCE, true},
        [ASK_PRUNE] = {answer_prune, RELEASE_PATIENCE, false},
        [ASK_REDO] = {answer_undo, RELEASE_PATIENCE, true},
    };
    Buf out = {0};
    uint32_t ask = request->ask;
    if (ask >= ASK_COUNT || !asks[ask].answer)
        return ask == ASK_PID ? getpid() : ask == ASK_KNOWN ? ASK_COUNT : -EINVAL;
    if (!memchr(request->path, '\0', sizeof request->path))
        return -ENAMETOOLONG;
    if (ask == ASK_CLOSE_DISCARDING)
        waiting_discard(true);
    daemon_begin_edit(d);
    int64_t deadline = clock_steady() + asks[ask].patience;
    while (d->editor.writers && daemon_wait(d, deadline))
        continue;
    bool refused = asks[ask].commits && d->options.overseer;
    int code = (refused ? refuse_inside_edit : asks[ask].answer)(d, request, &out);
    buf_free(&handle->text);
    handle->text = out;
    daemon_end_edit(d);
    if (ask == ASK_CLOSE_DISCARDING)
        waiting_discard(false);
    return code;
}
