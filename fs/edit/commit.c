#include "fs/edit/commit.h"

#include "fs/edit/alone.h"
#include "fs/edit/blame.h"
#include "fs/edit/import.h"
#include "fs/edit/rules.h"
#include "fs/edit/staging.h"
#include "fs/edit/step.h"
#include "fs/tree/content.h"
#include "fs/tree/link.h"
#include "fs/tree/log.h"

#include <stdlib.h>

typedef struct {
    const Change *focus; /* the change that a caller waits for, or NULL */
    Moment moment;
    PlanScope scope;
} Occasion;

/* If only its name holds a new file back, the ruling on that name is the one that counts. */
static const Ruling *focus_ruling(const Judgement *j, const Change *focus)
{
    const Ruling *ruling = map_get_by_address(&j->ruling_of, focus);
    const Link *name = ruling->file && ruling->verdict == IGNORED ? node_name(ruling->file) : NULL;
    return name && name_ruling(j, name) ? name_ruling(j, name) : ruling;
}

/* Returns 1 if the judgement lets the commit go ahead. */
static int weigh(Editor *ed, const Judgement *j, const Change *focus, Err *err)
{
    const Ruling *own = focus ? focus_ruling(j, focus) : NULL;
    if (own && own->verdict == INVALID)
        return REFUSE(err, "%s", own->why);
    if (own && own->verdict == WAITING)
        tree_log(&ed->tree, own->link ? own->link->node : own->file, "pending: %s", own->why);
    if (own && own->verdict != READY)
        return 0;
    EACH_RULING (ruling, j)
        if (ed->batch && ruling->verdict > READY)
            return 0;
    return 1;
}

static void note_failure(Editor *ed, int rc, const Err *err)
{
    free(ed->failure);
    ed->failure = rc < 0 ? strdup(err->msg) : NULL;
}

/* Holds back what the format has refused. Returns 1 if the rest is worth another attempt. */
static int find_culprits(const Attempt *attempt, Moment moment, int refusal, Err *err)
{
    Err failure;
    if (attempt->culprit)
        change_refuse(attempt->tree, attempt->culprit, err->msg);
    bool found = attempt->culprit ? attempt->culprit->refusal != NULL
                                  : blame_changes(attempt->tree, moment, &failure) > 0;
    return found ? 1 : refusal;
}

/* Returns 1 if another attempt is to follow. */
static int make_attempt(Editor *ed, Attempt *attempt, const Occasion *occasion, Err *err)
{
    Tree *tree = &ed->tree;
    TRY(UNLOCKED(tree, attempt_judge(attempt, occasion->moment, NULL, err)));
    int rc = weigh(ed, &attempt->judgement, occasion->focus, err);
    if (rc == 0 && !occasion->focus)
        note_failure(ed, 0, err);
    if (rc <= 0)
        return rc;
    if (tree->changes)
        TRY(store_check_whole(&tree->store, err));
    rc = UNLOCKED(tree, attempt_plan(attempt, occasion->scope, err));
    if (is_refusal(rc))
        rc = find_culprits(attempt, occasion->moment, rc, err);
    else if (rc == 0)
        rc = step_commit(ed, attempt, err);
    note_failure(ed, rc, err);
    /* What was waiting for a new model may go now. */
    bool renewed = rc == 0 && attempt->planned && attempt->transaction.next;
    return renewed && !occasion->focus && tree->changes && !ed->batch ? 1 : rc;
}

static int commit(Editor *ed, Occasion occasion, Err *err)
{
    Tree *tree = &ed->tree;
    int rc = tree->store.writable;
    TRY(tree_check_usable(tree, err));
    while (rc > 0) {
        Attempt attempt = {.tree = tree};
        rc = make_attempt(ed, &attempt, &occasion, err);
        /* This frees the old model, and closes its files. */
        tree_lock(tree, LOCK_NONE);
        attempt_free(&attempt);
        tree_lock(tree, LOCK_EXCLUSIVE);
    }
    return rc == -EBADMSG ? -EIO : rc;
}

typedef struct {
    const Tree *tree;
    const Node *file;
    Arena arena;
} Alone;

static int judge_alone(void *context, Err *err)
{
    Alone *alone = context;
    Value value;
    return (int)judge_content(alone->tree, &alone->arena, alone->file, &value, err);
}

/* Called without the lock. Returns 1 if a valid tensor has just the bytes and layout that it had.
 */
static int is_unchanged(const Node *file, Err *err)
{
    Layout layout;
    node_layout(file, &layout);
    if (!content_stage(file) || layout_differs(file->tensor, &layout))
        return 0;
    return blob_equal(blob_whole(&content_stage(file)->blob), blob_whole(file->tensor->bytes), err);
}

int commit_file(Editor *ed, Node *file, Err *err)
{
    Tree *tree = &ed->tree;
    if (!file->content)
        return 0;
    content_advance(tree, file, ON_FLUSH);
    if (file->area->view && node_name(node_named(file))) {
        int rc = import_flushed(tree, file, &file, err);
        if (rc == -EAGAIN)
            tree_log(tree, file, "pending: %s", err->msg);
        return rc == 0 ? commit_file(ed, file, err) : rc == -EAGAIN ? 0 : rc;
    }
    /* Judging it alone first spares a file that is not ready from being judged with all the others.
     */
    Alone alone = {.tree = tree, .file = file};
    int verdict = arena_guard(judge_alone, &alone, err);
    arena_free(&alone.arena);
    if (verdict == WAITING)
        tree_log(tree, file, "pending: %s", err->msg);
    /* Under batch, a tensor that was given its own bytes would keep those that overlap it busy. */
    if (verdict == READY && ed->batch && file->tensor && file->tensor->storage->shared &&
        UNLOCKED(tree, is_unchanged(file, err)) > 0)
        content_advance(tree, file, ON_COMMIT);
    if (verdict != READY || ed->batch)
        return verdict == INVALID ? -EINVAL : MIN(verdict, 0);
    return commit(ed, (Occasion){.focus = &file->content->change}, err);
}

int commit_name(Editor *ed, Link *link, Err *err)
{
    const Change *focus = link->state == NAME_STORED ? NULL : &link->change;
    return ed->batch ? 0 : commit(ed, (Occasion){.focus = focus}, err);
}

static void unhide_all(Tree *tree)
{
    for (Change *change = tree->changes, *next; change; change = next) {
        next = change->next;
        if (change_link(change) && change_link(change)->state == NAME_HIDDEN)
            link_drop(tree, change_link(change));
    }
}

static Moment moment_of(Consent consent)
{
    return consent >= CONSENT_TO_EMPTY ? AT_REQUEST : AT_QUIET;
}

int edit_gather(Editor *ed, Consent consent, Err *err)
{
    unhide_all(&ed->tree);
    int rc = ed->batch ? 0 : commit(ed, (Occasion){.moment = moment_of(consent)}, err);
    ed->gathered = ed->tree.revision;
    return rc;
}

/* A file that nobody is in the middle of writing, and that has a name to be committed under. */
static Node *idle_file(const Change *change)
{
    const Content *content = change_content(change);
    bool idle = content && content->state == CONTENT_CHANGED;
    return idle && node_name(node_named(content->node)) ? content->node : NULL;
}

static int fill_all_holes(Tree *tree, Err *err)
{
    EACH_CHANGE (change, tree) {
        Node *file = idle_file(change);
        Stage *stage = file ? content_stage(file) : NULL;
        Layout layout;
        if (stage && (file->area->view || node_values(file, &layout) == &stage->blob))
            TRY(fill_holes(tree, file, err));
    }
    return 0;
}

/* Each import changes the list, so the files are picked out of it first. */
static int import_all(Tree *tree, Err *err)
{
    VEC(Node *) files = {0};
    EACH_CHANGE (change, tree)
        files.cap++;
    if (!(files.at = calloc(files.cap + 1, sizeof(Node *))))
        return FAIL_MEMORY(err);
    EACH_CHANGE (change, tree)
        if (idle_file(change) && idle_file(change)->area->view)
            files.at[files.n++] = node_hold(idle_file(change));
    for (size_t i = 0; i < files.n; i++) {
        Node *tensor;
        Err kept_as_refusal;
        if (files.at[i]->content && idle_file(&files.at[i]->content->change))
            import_flushed(tree, files.at[i], &tensor, &kept_as_refusal);
        node_release(tree, files.at[i], 1);
    }
    free(files.at);
    return 0;
}

int edit_commit(Editor *ed, Consent consent, Err *err)
{
    Tree *tree = &ed->tree;
    unhide_all(tree);
    EACH_CHANGE (change, tree)
        change_renew(tree, change);
    if (consent == CONSENT_TO_ZEROS)
        TRY(fill_all_holes(tree, err));
    TRY(import_all(tree, err));
    int rc = commit(ed, (Occasion){.moment = moment_of(consent), .scope = PLAN_ALWAYS}, err);
    edit_end_step(ed);
    ed->gathered = tree->revision;
    return rc;
}
