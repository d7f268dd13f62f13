/* Committing: when it happens, and how the tree follows. */
#include "core/model/view.h"
#include "fs/edit/internal.h"

#include <stdlib.h>

typedef struct {
    Editor *ed;
    Node *focus; /* the file whose flush this is, or NULL */
    bool removals;
    bool on_demand; /* the user asked */
    bool shared;    /* others have been let in */
    Arena arena;
    Drafter drafter;
    Transaction transaction;
} Run;

void note_change(Editor *ed)
{
    ed->changes++;
    ed->gathering = !ed->batch;
}

static void log_commit(Tree *tree, const Pending *p)
{
    Buf others = {0};
    const Node *node = p->node;
    for (const Link *name = node->tensor ? node->names : NULL; name; name = name->next_name) {
        if (name == node_name(node) || name->removed || name->scratch)
            continue;
        buf_puts(&others, others.n ? ", " : "");
        link_path(&others, name);
    }
    if (others.n)
        tree_log(tree, node, "it is tied, so this changed %s too", buf_text(&others));
    if (node->tensor && p->drafted && node->tensor->storage->shared)
        tree_log(tree, node,
                 "with its new shape or dtype it no longer shares a storage with other tensors");
    buf_free(&others);
}

/* Other views of a storage that was written show the change from their next open. */
static void refresh_views(Tree *tree, const Tensor *written)
{
    const Model *model = tree->store.model;
    for (size_t i = 0; written->storage->shared && i < model->tensors.n; i++)
        if (tree->bearer[i] && model->tensors.at[i] != written &&
            view_overlaps(model->tensors.at[i], written))
            node_changed(tree->bearer[i]);
}

static void finish(Run *run)
{
    Tree *tree = &run->ed->tree;
    for (Pending *p = tree->pending, *next; p; p = next) {
        next = p->next;
        if (p->verdict != READY)
            continue;
        log_commit(tree, p);
        if (p->node->tensor)
            refresh_views(tree, p->node->tensor);
        p->node->version += p->node->area != AREA_PARAMS;
        node_settle(tree, p->node);
    }
    for (const Link *link = tree->changed; link; link = link->next_changed)
        if (link->removed && link->verdict == READY && link->node->area == AREA_PARAMS &&
            (link->origin->flags & ITEM_META) && !link->folder->names->removed)
            tree_log(tree, link->node, "its values in meta/ were removed with it");
    store_adopt(&tree->store, &run->transaction);
    if (run->transaction.next)
        tree_rebind(tree, run->drafter.draft);
}

/* The format refused something that no earlier check foresaw. New values and layouts are the
 * suspects, and they are held back so that the rest can go on. */
static void blame(Run *run, const Err *err)
{
    for (Pending *p = run->ed->tree.pending; p; p = p->next) {
        if (p->verdict == READY && (p->drafted || p->node->area != AREA_PARAMS)) {
            set_refusal(p, err->msg);
            run->drafter.blamed = true;
        }
    }
}

static size_t count_held(const Tree *tree)
{
    size_t held = 0;
    for (const Pending *p = tree->pending; p; p = p->next)
        held += p->verdict > READY;
    for (const Link *link = tree->changed; link; link = link->next_changed)
        held += link->verdict > READY;
    return held;
}

static void share(Run *run, bool shared)
{
    if (run->ed->share && run->shared != shared)
        run->ed->share(run->ed, shared);
    run->shared = shared;
}

static int commit_ready(void *context, Err *err)
{
    Run *run = context;
    Tree *tree = &run->ed->tree;
    judge_all(&(Judge){.tree = tree, .arena = &run->arena, .removals = run->removals});
    const Pending *focus = run->focus ? run->focus->pending : NULL;
    if (focus && focus->verdict == INVALID)
        return REFUSE(err, "%s", focus->why);
    if (focus && focus->verdict != READY && !focus->absorbed) {
        const char *why = focus->why              ? focus->why
                          : node_name(run->focus) ? node_name(run->focus)->why
                                                  : NULL;
        if (why)
            tree_log(tree, run->focus, "pending: %s", why);
        return 0;
    }
    if (run->ed->batch && count_held(tree))
        return 0;
    if (tree->pending || tree->changed)
        TRY(store_check_whole(&tree->store, err));
    Draft *draft = run->drafter.draft = draft_new(&run->arena, tree->store.model);
    share(run, true);
    TRY(draft_files(&run->drafter, err));
    share(run, false);
    TRY(draft_links(&run->drafter, err));
    TRY(draft_finish(draft, err));
    run->transaction.draft = draft;
    if (!draft_is_empty(draft) || (run->on_demand && tree->store.input)) {
        share(run, true);
        int rc = store_plan(&tree->store, draft, &run->transaction, err);
        bool refused = rc == -EINVAL;
        if (rc == 0)
            rc = store_write(&tree->store, &run->transaction, err);
        share(run, false);
        if (refused)
            blame(run, err);
        TRY(rc);
    }
    finish(run);
    return 0;
}

static int commit(Editor *ed, Node *focus, bool removals, bool on_demand, Err *err)
{
    if (!ed->tree.store.writable)
        return 0;
    if (ed->tree.broken)
        return FAIL(err, EIO, "memory ran out after a commit; unmount and mount again");
    for (;;) {
        Run run = {.ed = ed,
                   .focus = focus,
                   .removals = removals,
                   .on_demand = on_demand,
                   .drafter.ed = ed};
        int rc = arena_guard(commit_ready, &run, err);
        share(&run, false);
        arena_free(&run.arena);
        if (rc < 0 && run.drafter.blamed)
            continue;
        if (run.drafter.draft || rc == 0) {
            free(ed->failure);
            ed->failure = rc < 0 ? strdup(err->msg) : NULL;
        }
        return rc == -EBADMSG ? -EIO : rc;
    }
}

typedef struct {
    const Tree *tree;
    Pending *pending;
    Arena arena;
} Alone;

static int judge_alone(void *context, Err *err)
{
    Alone *alone = context;
    return (int)judge_file(alone->tree, &alone->arena, alone->pending, err);
}

int settle_file(Editor *ed, Node *node, Err *err)
{
    if (!node->pending)
        return 0;
    node->pending->unflushed = node->pending->mapped = false;
    note_change(ed);
    if (area_is_view(node->area) && node_name(node_owner(node))) {
        int rc = view_absorb(ed, node, &node, err);
        if (rc == -EAGAIN)
            tree_log(&ed->tree, node, "pending: %s", err->msg);
        if (rc < 0)
            return rc == -EAGAIN ? 0 : rc;
    }
    if (!node->pending)
        return 0;
    /* Judging it alone first spares a file that is not ready from being judged with all the others.
     */
    Alone alone = {.tree = &ed->tree, .pending = node->pending};
    int verdict = arena_guard(judge_alone, &alone, err);
    arena_free(&alone.arena);
    if (verdict == WAITING)
        tree_log(&ed->tree, node, "pending: %s", err->msg);
    if (verdict != READY || ed->batch)
        return verdict == INVALID ? -EINVAL : MIN(verdict, 0);
    return commit(ed, node, false, false, err);
}

int settle_names(Editor *ed, Err *err)
{
    return ed->batch ? 0 : commit(ed, NULL, false, false, err);
}

static void show_hidden(Tree *tree)
{
    for (Link *link = tree->changed; link; link = link->next_changed)
        link->hidden = 0;
}

int edit_gather(Editor *ed, Err *err)
{
    ed->gathering = false;
    show_hidden(&ed->tree);
    return ed->batch ? 0 : commit(ed, NULL, true, false, err);
}

int edit_commit(Editor *ed, bool fill_holes, Err *err)
{
    Tree *tree = &ed->tree;
    ed->gathering = false;
    show_hidden(tree);
    /* A view may have been refused for a reason that has passed. Absorbing it changes the list. */
    VEC(Node *) views = {0};
    for (Pending *p = tree->pending; p; p = p->next)
        views.cap += area_is_view(p->node->area);
    if (!(views.at = calloc(views.cap + 1, sizeof(Node *))))
        return FAIL_MEMORY(err);
    int rc = 0;
    for (Pending *p = tree->pending; p && rc == 0; p = p->next) {
        Node *node = p->node;
        Layout layout;
        bool idle = !(p->unflushed && node->writers) && node_name(node_owner(node));
        if (idle && area_is_view(node->area) && !p->absorbed)
            views.at[views.n++] = node_hold(node);
        else if (idle && !area_is_view(node->area))
            set_refusal(p, NULL);
        if (idle && fill_holes && p->stage &&
            (area_is_view(node->area) || node_values(node, &layout) == &p->stage->blob))
            rc = stage_fill_holes(p->stage, err);
    }
    for (size_t i = 0; i < views.n; i++) {
        Node *tensor;
        Err refusal;
        if (views.at[i]->pending)
            view_absorb(ed, views.at[i], &tensor, &refusal);
        node_release(tree, views.at[i], 1);
    }
    free(views.at);
    return rc < 0 ? rc : commit(ed, NULL, true, true, err);
}
