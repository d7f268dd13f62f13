#include "fs/edit/undo.h"

#include "core/history/report.h"
#include "fs/edit/commit.h"
#include "fs/edit/status.h"
#include "fs/edit/step.h"
#include "fs/tree/change.h"
#include "fs/tree/content.h"
#include "fs/tree/node.h"

typedef struct {
    Attempt attempt;
    Travel travel;
    Buf *out;
    bool json;
} Job;

static int check_travel(void *context, Err *err)
{
    Job *job = context;
    const Store *store = &job->attempt.tree->store;
    TRY(store_check_whole(store, err));
    return history_check_travel(&job->attempt.arena, &store->history.place, job->travel, err);
}

static int plan_step(void *context, Err *err)
{
    Job *job = context;
    Attempt *a = &job->attempt;
    Store *store = &a->tree->store;
    TRY(store_plan_past(store, draft_new(&a->arena, store->model), job->travel.stack,
                        &a->transaction, err));
    a->transaction.intent.force = job->travel.force;
    a->transaction.intent.more = job->travel.steps > 1;
    a->planned = true;
    return 0;
}

static int report_step(void *context, Err *err)
{
    Job *job = context;
    report_travel(&job->attempt.arena, &job->attempt.transaction.intent, job->out);
    return 0;
}

/* A step says which bytes of the files it has changed, and not which tensors. */
static void refresh_all(Tree *tree)
{
    for (Change *change = tree->changes, *next; change; change = next) {
        next = change->next;
        if (change_content(change) && change_content(change)->state == CONTENT_IMPORTED)
            content_discard(tree, change_content(change)->node);
    }
    for (Node *node = tree->nodes; node; node = node->next)
        if (node->tensor || node->field || node->part || node->folder)
            node_changed(node);
}

static int take_step(Editor *ed, Travel travel, Buf *report, Err *err)
{
    Tree *tree = &ed->tree;
    Job job = {.attempt.tree = tree, .travel = travel, .out = report};
    TRY(tree_check_usable(tree, err));
    int rc = UNLOCKED(tree, arena_guard(plan_step, &job, err));
    if (rc == 0 && (rc = step_commit(ed, &job.attempt, err)) == 0) {
        refresh_all(tree);
        rc = arena_guard(report_step, &job, err);
    }
    tree_lock(tree, LOCK_NONE);
    attempt_free(&job.attempt);
    tree_lock(tree, LOCK_EXCLUSIVE);
    return rc;
}

static int check_nothing_pending(Editor *ed, Err *err)
{
    Buf status = {0};
    if (ed->writers)
        return FAIL(err, EBUSY, "a file is still open for writing");
    TRY(edit_gather(ed, CONSENT_NONE, err));
    int pending = edit_status(ed, &status, err);
    buf_free(&status);
    return pending > 0 ? FAIL(err, EBUSY,
                              "changes are pending, which 'ckptfs status' lists; commit or revert "
                              "them first")
                       : pending;
}

int edit_undo(Editor *ed, Travel travel, Buf *report, Err *err)
{
    Job job = {.attempt.tree = &ed->tree, .travel = travel};
    if (!ed->tree.store.writable)
        return FAIL(err, EROFS, "the mount is read-only");
    TRY(check_nothing_pending(ed, err));
    edit_end_step(ed);
    int rc = UNLOCKED(&ed->tree, arena_guard(check_travel, &job, err));
    attempt_free(&job.attempt);
    for (; rc == 0 && travel.steps; travel.steps--)
        rc = take_step(ed, travel, report, err);
    return rc;
}

static int list_steps(void *context, Err *err)
{
    Job *job = context;
    return report_steps(&job->attempt.arena, &job->attempt.tree->store.history.place, job->json,
                        job->out, err);
}

int edit_history(Editor *ed, bool json, Buf *out, Err *err)
{
    Job job = {.attempt.tree = &ed->tree, .out = out, .json = json};
    int rc = UNLOCKED(&ed->tree, arena_guard(list_steps, &job, err));
    attempt_free(&job.attempt);
    return rc;
}
