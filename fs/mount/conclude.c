#include "fs/mount/conclude.h"

#include "core/base/text.h"
#include "fs/edit/commit.h"
#include "fs/edit/files.h"
#include "fs/edit/save.h"
#include "fs/edit/status.h"
#include "fs/edit/step.h"
#include "fs/mount/protocol.h"

#include <unistd.h>

enum { COMMITTED, REFUSED, TROUBLE };

/* Whatever way the mount ended, what is valid is committed and the rest is kept. */
static int conclude_mount(Editor *ed, Buf *report, Err *err)
{
    Err failure;
    if (!ed->batch && ed->tree.changes && edit_commit(ed, CONSENT_NONE, &failure) < 0)
        text_line(report, str(failure.msg));
    TRY(edit_save(ed, UNSAVED_BESIDE, report, err));
    return 0;
}

static int commit_all(Editor *ed, Buf *report)
{
    Buf text = {0};
    Err failure;
    int rc = edit_commit(ed, CONSENT_NONE, &failure),
        pending = rc < 0 ? 0 : edit_last_status(ed, &text, &failure);
    if (rc < 0 || pending < 0) {
        text_line_after(report, "the commit failed: ", str(failure.msg));
    } else if (pending) {
        buf_puts(report, "nothing is committed, as some of these changes are not ready:\n");
        buf_str(report, buf_view(&text));
    } else {
        summary_print(&text, &ed->committed);
        text_line_after(report,
                        text.n ? "committed one step that " : "there were no changes to commit",
                        buf_view(&text));
    }
    buf_free(&text);
    return rc < 0 || pending < 0 ? TROUBLE : pending ? REFUSED : COMMITTED;
}

/* The log goes with the private mount, and may say why the command failed. */
static void repeat_log(const Daemon *d, Buf *report)
{
    enum { MOST_LINES = 5 };
    Str log = buf_view(&d->editor.tree.log);
    size_t start = log.n;
    for (int lines = 0; start > d->log_told && lines <= MOST_LINES; lines += log.at[start] == '\n')
        start--;
    buf_str(report, str_from(log, start));
}

static int conclude_edit(Daemon *d, bool commit, Buf *report, Err *err)
{
    Editor *ed = &d->editor;
    if (!commit)
        repeat_log(d, report);
    int code = commit ? commit_all(ed, report) : REFUSED;
    const Store *store = &ed->tree.store;
    int kept = edit_save(ed, UNSAVED_IN_HISTORY, report, err);
    TRY(kept);
    if (kept)
        text_line_after(
            report,
            store->input
                ? "to get those changes back, run 'ckptfs restore .' inside 'ckptfs edit', with "
                  "the same -o output=, on "
                : "to get those changes back, run 'ckptfs restore .' inside 'ckptfs edit', on ",
            str(store->input ? store->input->main : store->model->main));
    return code;
}

/* A writer that was cut off with the mount has had no flush, and counts as one that was killed. */
int daemon_conclude(Daemon *d, Buf *report, Err *err)
{
    Editor *ed = &d->editor;
    char verdict = VERDICT_KEEP;
    if (daemon_check_open(d, &(Err){0}) < 0)
        return 0;
    while (d->options.overseer && read(d->options.overseer, &verdict, 1) < 0 && errno == EINTR)
        continue;
    daemon_begin_edit(d);
    edit_drop_writers(ed);
    int rc = d->options.overseer ? conclude_edit(d, verdict == VERDICT_COMMIT, report, err)
                                 : conclude_mount(ed, report, err);
    edit_remarks(ed, report);
    daemon_end_edit(d);
    return rc < 0 ? FAIL_WITHIN(err, rc, "pending edits are lost") : rc;
}
