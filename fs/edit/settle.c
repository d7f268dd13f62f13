/* Committing: from verdicts to a draft, through the store, and back to the tree. */
#include "core/model/view.h"
#include "fs/edit/internal.h"

#include <stdlib.h>

typedef struct {
    Editor *ed;
    Node *focus; /* the file whose flush this is, or NULL */
    bool removals;
    bool on_demand; /* the user asked */
    bool shared;    /* others have been let in */
    bool blamed;    /* the plan was refused, and what may be to blame is now held back */
    Arena arena;
    Draft *draft;
    Transaction transaction;
} Run;

void note_change(Editor *ed)
{
    ed->changes++;
    ed->gathering = !ed->batch;
}

static int draft_tensor_file(Run *run, Pending *p, Err *err)
{
    Node *node = p->node;
    Layout layout;
    node_layout(node, &layout);
    if (!layout_differs(node->tensor, &layout))
        return p->stage
                   ? draft_write(run->draft, node->tensor, &p->stage->blob, &p->stage->written, err)
                   : 0;
    Blob *bytes = p->stage       ? &p->stage->blob
                  : node->tensor ? node->tensor->bytes
                                 : blob_memory(&run->arena, str(""));
    p->drafted = draft_tensor(run->draft, node->tensor, layout.dtype, layout_shape(&layout), bytes);
    for (const Link *name = p->cast ? node->names : NULL; name; name = name->next_name)
        for (const Var *var = name->origin && !name->removed ? name->origin->var : NULL; var;
             var = var->twin)
            if (var->dtype.writable)
                draft_set_field(run->draft, &var->dtype, value_int(VALUE_DTYPE, layout.dtype));
    return 0;
}

static int draft_files(Run *run, Err *err)
{
    for (Pending *p = run->ed->tree.pending; p; p = p->next) {
        const Node *node = p->node;
        if (p->verdict != READY)
            continue;
        int rc = node->area == AREA_PARAMS ? draft_tensor_file(run, p, err) : 0;
        if (rc == -EINVAL) {
            set_refusal(p, err->msg);
            run->blamed = true;
        }
        TRY(rc);
        if (node->field && node->area == AREA_PROGRAM)
            draft_set_field(run->draft, node->field, p->value);
        else if (node->field)
            draft_set_value(run->draft, draft_item(run->draft, node_name(node)->origin), p->value);
    }
    return 0;
}

static Item *draft_folder(Run *run, Node *folder)
{
    const Item *item = folder_item(&run->ed->tree, folder);
    Link *link = folder->names;
    if (item)
        return draft_item(run->draft, item);
    if (!link->drafted)
        link->drafted = draft_add(run->draft, draft_folder(run, link->folder), ITEM_FOLDER,
                                  link_key(&run->arena, link));
    return link->drafted;
}

static void draft_link(Run *run, Link *link)
{
    Node *node = link->node;
    Draft *draft = run->draft;
    if (link->origin && link_is_moved(link))
        draft_move(draft, draft_item(draft, link->origin), draft_folder(run, link->folder),
                   link_key(&run->arena, link));
    if (link_is_retargeted(link))
        draft_set_tensor(draft, draft_item(draft, link->origin), (Tensor *)node->tensor);
    if (link->home || link->verdict != READY)
        return;
    if (node->folder) {
        draft_folder(run, node);
        return;
    }
    link->drafted =
        draft_add(draft, draft_folder(run, link->folder),
                  node->area == AREA_META ? ITEM_VALUE : ITEM_TENSOR, link_key(&run->arena, link));
    if (node->area == AREA_META)
        draft_set_value(draft, link->drafted, node->pending->value);
    else
        draft_set_tensor(draft, link->drafted,
                         node->tensor ? (Tensor *)node->tensor : node->pending->drafted);
}

/* A tensor that is leaving the model keeps its bytes for whoever still has it open or backed up. */
static int keep_if_wanted(Editor *ed, Node *node, Err *err)
{
    if (!node || !node->tensor || !(node->handles || has_scratch_name(node)))
        return 0;
    for (const Link *name = node->names; name; name = name->next_name)
        if (!name->scratch && !(name->removed && name->verdict == READY))
            return 0;
    return snapshot(ed, node, err);
}

static int draft_links(Run *run, Err *err)
{
    Tree *tree = &run->ed->tree;
    for (Link *link = tree->changed; link; link = link->next_changed)
        draft_link(run, link);
    for (Link *link = tree->changed; link; link = link->next_changed) {
        if (link_is_retargeted(link))
            TRY(keep_if_wanted(run->ed, tree->bearer[link->origin->tensor->index], err));
        if (!link->removed || link->verdict != READY)
            continue;
        TRY(keep_if_wanted(run->ed, link->node, err));
        const Link *above = link->folder->names;
        bool with_folder =
            above->removed && above->verdict == READY && !(link->origin->flags & ITEM_FREE);
        bool only_a_view = link->node->area == AREA_META && link->node->folder &&
                           (link->origin->flags & (ITEM_PARAMS | ITEM_STRINGS));
        if (!with_folder && !only_a_view)
            draft_remove(run->draft, draft_item(run->draft, link->origin));
        /* Its link still has to go, which takes a new model. */
        if (only_a_view)
            draft_move(run->draft, draft_item(run->draft, link->origin),
                       draft_item(run->draft, link->origin->parent),
                       draft_item(run->draft, link->origin)->key);
    }
    return 0;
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
        tree_rebind(tree, run->draft);
}

/* The format refused something that no earlier check foresaw. New values and layouts are the
 * suspects, and they are held back so that the rest can go on. */
static void blame(Run *run, const Err *err)
{
    for (Pending *p = run->ed->tree.pending; p; p = p->next) {
        if (p->verdict == READY && (p->drafted || p->node->area != AREA_PARAMS)) {
            set_refusal(p, err->msg);
            run->blamed = true;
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
    run->draft = draft_new(&run->arena, tree->store.model);
    share(run, true);
    TRY(draft_files(run, err));
    share(run, false);
    TRY(draft_links(run, err));
    TRY(draft_finish(run->draft, err));
    run->transaction.draft = run->draft;
    if (!draft_is_empty(run->draft) || (run->on_demand && tree->store.input)) {
        share(run, true);
        int rc = store_plan(&tree->store, run->draft, &run->transaction, err);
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
        Run run = {.ed = ed, .focus = focus, .removals = removals, .on_demand = on_demand};
        int rc = arena_guard(commit_ready, &run, err);
        share(&run, false);
        arena_free(&run.arena);
        if (rc < 0 && run.blamed)
            continue;
        if (run.draft || rc == 0) {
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
    if (area_is_view(node->area) && node_name(node->subject ? node->subject : node)) {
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
        bool idle =
            !(p->unflushed && node->writers) && node_name(node->subject ? node->subject : node);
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
