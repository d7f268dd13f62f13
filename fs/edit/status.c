/* What is pending, and why. */
#include "core/base/text.h"
#include "fs/edit/internal.h"

typedef struct {
    Editor *ed;
    Buf *out;
    Arena arena;
} Report;

static void report_line(Report *r, Buf *line, const char *what, const char *why)
{
    const char *waiting =
        r->ed->batch ? "it waits for 'ckptfs commit'" : "it is about to be committed";
    if (why)
        buf_printf(line, ": %s", why);
    else
        buf_printf(line, ": %s; %s%s", what, r->ed->failure ? "the commit failed: " : "",
                   r->ed->failure ? r->ed->failure : waiting);
    text_escape(r->out, buf_view(line));
    buf_byte(r->out, '\n');
    buf_cut(line, 0);
}

static int report(void *context, Err *err)
{
    Report *r = context;
    Tree *tree = &r->ed->tree;
    Buf line = {.arena = &r->arena}, from = {.arena = &r->arena};
    int count = 0;
    judge_all(&(Judge){.tree = tree, .arena = &r->arena, .removals = true});
    for (const Pending *p = tree->pending; p; p = p->next) {
        if (p->verdict == IGNORED || (p->verdict == READY && node_is_plain(p->node)))
            continue;
        node_path(&line, p->node);
        report_line(r, &line, "changed", p->why);
        count++;
    }
    for (const Link *link = tree->changed; link; link = link->next_changed) {
        if (link->verdict == IGNORED)
            continue;
        buf_cut(&from, 0);
        buf_puts(&from, link->removed         ? "removed"
                        : !link->home         ? "added"
                        : link_is_moved(link) ? "renamed from "
                                              : "replaced");
        if (!link->removed && link_is_moved(link))
            item_path(&from, link->origin);
        link_path(&line, link);
        report_line(r, &line, from.at, link->why);
        count++;
    }
    return count;
}

int edit_status(Editor *ed, Buf *out, Err *err)
{
    Report r = {.ed = ed, .out = out};
    int rc = arena_guard(report, &r, err);
    arena_free(&r.arena);
    return out->failed ? FAIL_MEMORY(err) : rc;
}
