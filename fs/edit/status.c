#include "fs/edit/status.h"

#include "core/base/text.h"
#include "fs/edit/attempt.h"
#include "fs/edit/keys.h"
#include "fs/tree/link.h"

typedef struct {
    const Editor *ed;
    Buf *out;
    const char *outlook; /* what is said of a change that is ready */
    Attempt attempt;
} Report;

static void say_change(Buf *line, const Tree *tree, const Link *link)
{
    if (!link) {
        buf_puts(line, "changed");
    } else if (name_is_gone(link->state)) {
        buf_puts(line, "removed");
    } else if (link->state == NAME_NEW) {
        buf_puts(line, "added");
    } else if (link_is_moved(tree, link)) {
        buf_puts(line, "renamed from ");
        if (link->origin)
            item_path(line, link->origin);
        else
            buf_puts(line, link_stored_name(link));
    } else {
        buf_puts(line, "replaced");
    }
}

static void report_line(const Report *r, const Ruling *ruling, Buf *line)
{
    const Editor *ed = r->ed;
    buf_cut(line, 0);
    if (ruling->link)
        link_path(line, ruling->link);
    else
        node_path(line, ruling->file);
    buf_puts(line, ": ");
    if (ruling->why) {
        buf_puts(line, ruling->why);
    } else {
        say_change(line, &ed->tree, ruling->link);
        buf_printf(line, "; %s%s", ed->failure ? "the commit failed: " : "",
                   ed->failure ? ed->failure : r->outlook);
    }
    text_line(r->out, buf_view(line));
}

/* Content comes first, and then names. A new file that is ready has only the line of its name. */
static int report(void *context, Err *err)
{
    Report *r = context;
    Buf line = {.arena = &r->attempt.arena};
    int count = 0;
    TRY(attempt_judge(&r->attempt, AT_QUIET, NULL, err));
    for (int names = 0; names < 2; names++) {
        EACH_RULING (ruling, &r->attempt.judgement) {
            if ((ruling->link != NULL) != names || ruling->verdict == IGNORED ||
                link_is_empty_prefix(&r->ed->tree, ruling->link) ||
                (ruling->file && ruling->verdict == READY && node_is_plain(ruling->file)))
                continue;
            report_line(r, ruling, &line);
            count++;
        }
    }
    return count;
}

static int list_pending(Editor *ed, const char *outlook, Buf *out, Err *err)
{
    Report r = {.ed = ed, .out = out, .outlook = outlook, .attempt.tree = &ed->tree};
    TRY(tree_check_usable(&ed->tree, err));
    int rc = UNLOCKED(&ed->tree, arena_guard(report, &r, err));
    attempt_free(&r.attempt);
    return out->failed ? FAIL_MEMORY(err) : rc;
}

int edit_status(Editor *ed, Buf *out, Err *err)
{
    return list_pending(
        ed, ed->batch ? "it waits for 'ckptfs commit'" : "it is about to be committed", out, err);
}

int edit_last_status(Editor *ed, Buf *out, Err *err)
{
    return list_pending(ed, "this change was ready", out, err);
}

/* Changes that the format refuses will not be committed, so the listing is then the stored one. */
static int print_preview(Tree *tree, const Program *program, Buf *out, Err *err)
{
    const Model *model = tree->store.model;
    Attempt attempt = {.tree = tree};
    int rc = attempt_judge(&attempt, AT_QUIET, NULL, err);
    if (rc == 0)
        rc = attempt_plan(&attempt, PLAN_PREVIEW, err);
    const Model *next = rc == 0 ? attempt.transaction.next : NULL;
    const Program *shown = program;
    for (size_t i = 0; next && i < MIN(model->programs.n, next->programs.n); i++)
        if (model->programs.at[i] == program)
            shown = next->programs.at[i];
    program_listing(out, shown);
    attempt_free(&attempt);
    return rc == -ENOMEM ? rc : 0;
}

int edit_listing(Editor *ed, const Node *listing, Buf *out, Err *err)
{
    const Program *program = listing->part;
    return program ? UNLOCKED(&ed->tree, print_preview(&ed->tree, program, out, err)) : 0;
}
