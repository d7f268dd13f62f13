#include "fs/edit/carry_out.h"

#include "core/model/strides.h"
#include "fs/edit/staging.h"
#include "fs/tree/bind.h"
#include "fs/tree/content.h"
#include "fs/tree/link.h"
#include "fs/tree/log.h"
#include "fs/tree/whole.h"

/* A file that leaves the model, and keeps its bytes for whoever has it open or backed up. */
typedef struct {
    Node *node;
    Stage *fresh;
} Backup;

typedef struct {
    Attempt *attempt;
    Tree *tree;
    VEC(Backup) backups;
    VEC(CommittedName) names;
} Work;

static void keep_if_wanted(Work *w, Node *node)
{
    if (node->handles || node_name_in(node, NAME_SCRATCH))
        PUSH(&w->attempt->arena, &w->backups, (Backup){node, NULL});
}

static void find_leaving_tensors(Work *w, const Draft *draft)
{
    const Model *model = draft->model;
    bool *stays = NEW_ARRAY(draft->arena, bool, model->tensors.n);
    EACH_ITEM (item, draft->root)
        if (item->kind == ITEM_TENSOR && tensor_base(item->tensor))
            stays[tensor_base(item->tensor)->index] = true;
    for (size_t i = 0; i < model->tensors.n; i++)
        if (!stays[i] && w->tree->node_of[i])
            keep_if_wanted(w, w->tree->node_of[i]);
}

static void find_leaving_values(Work *w, const Draft *draft)
{
    for (size_t i = 1; i < draft->model->items.n; i++) {
        const Link *link = w->tree->link_of[AREA_META][i];
        if (link && link->node->field && !draft->copies[i]->landed)
            keep_if_wanted(w, link->node);
    }
}

static int take_stock(void *context, Err *err)
{
    Work *w = context;
    const Draft *draft = w->attempt->transaction.draft;
    if (w->attempt->transaction.next) {
        find_leaving_tensors(w, draft);
        find_leaving_values(w, draft);
    }
    EACH_RULING (ruling, &w->attempt->judgement)
        if (ruling->link && ruling->verdict == READY)
            PUSH(draft->arena, &w->names, (CommittedName){ruling->link, ruling->item});
    return 0;
}

static int write_all(void *context, Err *err)
{
    Work *w = context;
    for (size_t i = 0; i < w->backups.n; i++)
        TRY(backup_begin(w->backups.at[i].node, &w->backups.at[i].fresh, err));
    return w->attempt->planned ? store_write(&w->tree->store, &w->attempt->transaction, err) : 0;
}

static void log_content(Tree *tree, const Ruling *ruling)
{
    Buf others = {0};
    const Node *node = ruling->file;
    for (const Link *name = node->tensor ? node->names : NULL; name; name = name->next_name) {
        if (name == node_name(node) || !name_is_real(name->state))
            continue;
        buf_puts(&others, others.n ? ", " : "");
        link_path(&others, name);
    }
    if (others.n)
        tree_log(tree, node, "it is tied, so this changed %s too", buf_text(&others));
    if (node->tensor && ruling->tensor && node->tensor->storage->shared)
        tree_log(tree, node,
                 "with its new shape or dtype it no longer shares a storage with other tensors");
    buf_free(&others);
}

static void log_removal(Tree *tree, Link *link)
{
    const Item *item = link->origin;
    Buf path = {0};
    if (!item || !name_is_live(link->folder->names->state) || link_principal(tree, link) != link)
        return;
    link_path(&path, link);
    if (role_of(link->node) == AREA_PARAMS && (item->flags & ITEM_META))
        tree_log(tree, NULL, "%s: its values in meta/ were removed with it", buf_text(&path));
    if ((item->flags & ITEM_REMOVABLE) && item->next)
        tree_log(tree, NULL, "%s: it was removed from a list, whose later items are numbered anew",
                 buf_text(&path));
    buf_free(&path);
}

/* Other tensors in a storage that was written show the change from their next open. */
static void refresh_overlapping(Tree *tree, const Tensor *written)
{
    const Model *model = tree->store.model;
    for (size_t i = 0; written->storage->shared && i < model->tensors.n; i++)
        if (tree->node_of[i] && model->tensors.at[i] != written &&
            tensors_overlap(model->tensors.at[i], written))
            node_changed(tree->node_of[i]);
}

static void follow_commit(Work *w)
{
    Tree *tree = w->tree;
    Transaction *transaction = &w->attempt->transaction;
    EACH_RULING (ruling, &w->attempt->judgement) {
        if (ruling->verdict != READY)
            continue;
        if (ruling->link && name_is_gone(ruling->link->state))
            log_removal(tree, ruling->link);
        if (!ruling->file)
            continue;
        log_content(tree, ruling);
        if (ruling->file->tensor)
            refresh_overlapping(tree, ruling->file->tensor);
        /* A value is shown in its shortest form, which may not be the one that was typed. */
        ruling->file->version += role_of(ruling->file) != AREA_PARAMS;
        content_advance(tree, ruling->file, ON_COMMIT);
    }
    for (size_t i = 0; i < w->attempt->judgement.plan.remarks.n; i++)
        tree_log(tree, NULL, "%s", w->attempt->judgement.plan.remarks.at[i]);
    store_adopt(&tree->store, transaction);
    if (transaction->next || w->names.n)
        tree_rebind(tree, transaction->next ? transaction->draft : NULL, w->names.at, w->names.n);
}

int carry_out(Attempt *attempt, Err *err)
{
    Work w = {.attempt = attempt, .tree = attempt->tree};
    Err failure;
    TRY(arena_guard(take_stock, &w, err));
    if ((w.tree->is_writing = attempt->planned))
        wholes_withdraw(w.tree);
    int rc = UNLOCKED(w.tree, arena_guard(write_all, &w, err));
    w.tree->is_writing = false;
    EACH (const Backup, backup, w.backups) {
        if (rc < 0)
            trash_add(w.tree, backup->fresh);
        else if (backup_end(w.tree, backup->node, backup->fresh, &failure) < 0)
            tree_log(w.tree, backup->node, "its bytes cannot be kept: %s", failure.msg);
    }
    if (rc == 0)
        follow_commit(&w);
    return rc;
}
