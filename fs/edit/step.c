#include "fs/edit/step.h"

#include "core/base/text.h"
#include "fs/edit/carry_out.h"
#include "fs/edit/keys.h"
#include "fs/tree/link.h"
#include "fs/tree/log.h"

#include <stdlib.h>

enum { SEVERAL_REWRITES = 3 };

static bool goes_with_folder(const Judgement *j, const Link *link)
{
    for (Link *above = link->folder->names; above; above = above->folder->names) {
        const Link *principal = link_principal(j->tree, above);
        if (name_is_gone(principal->state) && is_ready(name_ruling(j, principal)))
            return true;
    }
    return false;
}

/* Gives SUMMARY_KINDS for a change that the summary of another change covers. */
static SummaryKind kind_of(const Judgement *j, const Ruling *ruling)
{
    const Tree *tree = j->tree;
    Link *link = ruling->link;
    if (!link)
        return node_is_plain(ruling->file) ? SUMMARY_KINDS : WAS_CHANGED;
    if (link_principal(tree, link) != link || link->state == NAME_VACATED ||
        link_is_empty_prefix(tree, link) ||
        (name_is_gone(link->state) && goes_with_folder(j, link)))
        return SUMMARY_KINDS;
    return name_is_gone(link->state)   ? WAS_REMOVED
           : link->state == NAME_NEW   ? WAS_ADDED
           : link_is_moved(tree, link) ? WAS_RENAMED
                                       : WAS_CHANGED;
}

static int summarize(void *context, Err *err)
{
    Attempt *attempt = context;
    StepFacts *facts = &attempt->transaction.intent.step.facts;
    Buf path = {.arena = &attempt->arena};
    const Link *any = NULL;
    EACH_RULING (ruling, &attempt->judgement) {
        SummaryKind kind = is_ready(ruling) ? kind_of(&attempt->judgement, ruling) : SUMMARY_KINDS;
        any = is_ready(ruling) && ruling->link ? ruling->link : any;
        if (kind == SUMMARY_KINDS)
            continue;
        buf_cut(&path, 0);
        if (ruling->link)
            link_path(&path, ruling->link);
        else
            node_path(&path, ruling->file);
        summary_add(&facts->summary, kind, buf_view(&path), 1);
        if (kind == WAS_REMOVED && attempt->judgement.empties)
            facts->kind = STEP_EMPTIES;
    }
    /* A commit with no summary would have no record. */
    if (any && summary_is_empty(&facts->summary)) {
        link_path(&path, any);
        summary_add(&facts->summary, name_is_gone(any->state) ? WAS_REMOVED : WAS_CHANGED,
                    buf_view(&path), 1);
    }
    return 0;
}

static void remark(Editor *ed, Remark kind, const char *start, const char *rest)
{
    Err text;
    err_say(&text, "%s%s", start, rest);
    tree_log(&ed->tree, NULL, "%s", text.msg);
    free(ed->remarks[kind]);
    ed->remarks[kind] = strdup(text.msg);
}

static void count_rewrite(Editor *ed, const Transaction *t)
{
    uint64_t written = 0;
    for (size_t i = 0; t->commit.replaced && i < t->plan.files.n; i++)
        written += t->plan.files.at[i].content ? t->plan.files.at[i].content->size : 0;
    ed->rewrites = written >= LARGE_FILE && !ed->batch ? ed->rewrites + 1 : 0;
    if (ed->rewrites == SEVERAL_REWRITES && !ed->remarks[REMARK_REWRITES])
        remark(ed, REMARK_REWRITES, "the checkpoint was rewritten several times in a row; ",
               "'ckptfs edit' would have made those changes in one rewrite");
}

int step_commit(Editor *ed, Attempt *attempt, Err *err)
{
    const Transaction *t = &attempt->transaction;
    if (t->intent.purpose == TO_EDIT)
        TRY(arena_guard(summarize, attempt, err));
    TRY(carry_out(attempt, err));
    if (!t->plan.files.n)
        return 0;
    if (t->commit.remark)
        tree_log(&ed->tree, NULL, "%s", t->commit.remark);
    if (t->intent.copies)
        remark(ed, REMARK_COPIES, "the history cannot hold the old files, so they are kept in ",
               t->intent.copies);
    if (t->intent.purpose != TO_EDIT)
        return 0;
    ed->committed = t->intent.step.facts.summary;
    if (t->intent.lost)
        remark(ed, REMARK_NO_UNDO, "a step is committed, but cannot be undone: ", t->intent.lost);
    count_rewrite(ed, t);
    return 0;
}

void edit_end_step(Editor *ed)
{
    if (!edit_is_in_step(ed))
        return;
    tree_lock(&ed->tree, LOCK_NONE);
    history_end_step(&ed->tree.store.history);
    tree_lock(&ed->tree, LOCK_EXCLUSIVE);
}

void edit_remarks(const Editor *ed, Buf *out)
{
    for (Remark kind = 0; kind < REMARKS; kind++)
        if (ed->remarks[kind])
            text_line(out, str(ed->remarks[kind]));
}
