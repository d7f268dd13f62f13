/* Building the tree over a model, and moving it to the model that follows a commit. */
#include "fs/tree/tree.h"

#include <stdlib.h>

static const unsigned area_flags[ITEM_AREAS] = {ITEM_PARAMS, ITEM_META};

static void bind_tensor(Tree *tree, Node *node, const Tensor *tensor)
{
    node->tensor = tensor;
    node->epoch = tree->epoch;
    tree->bearer[tensor->index] = node;
    if (node->pending && node->pending->stage && node->pending->stage->base)
        node->pending->stage->base = tensor->bytes;
}

Node *tree_bearer(Tree *tree, const Tensor *tensor)
{
    if (tree->bearer[tensor->index])
        return tree->bearer[tensor->index];
    const Link *above = tree->link_of[AREA_PARAMS][tensor->item->parent->index];
    Node *node =
        node_new(tree, NODE_FILE, AREA_PARAMS, above ? above->node->ino : 0, tensor->item->name);
    if (node)
        bind_tensor(tree, node, tensor);
    return node;
}

/* A node goes on as the tensor that its link now names, unless another has that part already: a
 * format with no ties has made two tensors of it. */
static int bind_file(Tree *tree, Link *link, Err *err)
{
    Node *node = link->node;
    if (link->origin->kind == ITEM_VALUE) {
        node->version += node->field != NULL;
        node->field = link->origin->field;
        node->epoch = tree->epoch;
        return 0;
    }
    if (node->epoch != tree->epoch && !tree->bearer[link->origin->tensor->index])
        bind_tensor(tree, node, link->origin->tensor);
    if (!(node = tree_bearer(tree, link->origin->tensor)))
        return FAIL_MEMORY(err);
    if (node != link->node)
        link_point(tree, link, node);
    return 0;
}

static int place_item(Tree *tree, Area area, const Item *item, Err *err)
{
    Link **link = &tree->link_of[area][item->index];
    if (!item->parent || (*link && (*link)->home))
        return 0;
    TRY(place_item(tree, area, item->parent, err));
    Node *folder = tree->link_of[area][item->parent->index]->node;
    Link *other = folder_find(folder, item->name);
    if (other && other != *link) {
        tree_log(tree, other->node, "dropped, as the checkpoint now has that name");
        link_drop(tree, other);
    }
    if (!*link) {
        Node *node = item->kind == ITEM_TENSOR
                         ? tree_bearer(tree, item->tensor)
                         : node_new(tree, item->kind == ITEM_FOLDER ? NODE_FOLDER : NODE_FILE, area,
                                    folder->ino, item->name);
        if (!(*link = link_add(tree, folder, item->name, node)))
            return FAIL_MEMORY(err);
        node->field = item->kind == ITEM_VALUE ? item->field : NULL;
    } else if ((*link)->unnamed) {
        TRY(link_move(tree, *link, folder, item->name, err));
    }
    (*link)->origin = item;
    (*link)->home = folder;
    return 0;
}

static int place_items(Tree *tree, Err *err)
{
    const Model *model = tree->store.model;
    for (Area area = 0; area < (Area)ITEM_AREAS; area++)
        for (size_t i = 1; i < model->items.n; i++)
            if (tree->link_of[area][i] || (model->items.at[i]->flags & area_flags[area]))
                TRY(place_item(tree, area, model->items.at[i], err));
    return 0;
}

/* The caller frees the tables that these replace. */
static int new_tables(Tree *tree, Err *err)
{
    const Model *model = tree->store.model;
    Link **params = calloc(model->items.n, sizeof(Link *)),
         **meta = calloc(model->items.n, sizeof(Link *));
    Node **bearer = calloc(model->tensors.n + 1, sizeof(Node *));
    if (!params || !meta || !bearer) {
        free(params);
        free(meta);
        free(bearer);
        return FAIL_MEMORY(err);
    }
    params[0] = tree->top[AREA_PARAMS]->names;
    meta[0] = tree->top[AREA_META]->names;
    tree->link_of[AREA_PARAMS] = params;
    tree->link_of[AREA_META] = meta;
    free(tree->bearer);
    tree->bearer = bearer;
    return 0;
}

static Node *add_fixed(Tree *tree, Node *folder, const char *name, NodeKind kind, Area area)
{
    Link *link =
        folder ? link_add(tree, folder, name, node_new(tree, kind, area, folder->ino, name)) : NULL;
    tree->broken |= !link;
    if (link)
        link->home = folder;
    return link ? link->node : NULL;
}

int tree_build(Tree *tree, Err *err)
{
    static const char *const names[] = {"params", "meta", "program", ".npy", ".text", ".stats"};
    const Model *model = tree->store.model;
    for (size_t i = 0; i < model->sources.n; i++)
        if (i == 0 || model->sources.at[i]->seen.st_mtime > tree->mtime.tv_sec)
            tree->mtime = model->sources.at[i]->seen.st_mtim;
    if (!(tree->root = node_new(tree, NODE_FOLDER, AREA_FIXED, 0, "")))
        return FAIL_MEMORY(err);
    node_hold(tree->root)->ino = 1;
    add_fixed(tree, tree->root, "index.tsv", NODE_INDEX, AREA_FIXED);
    for (Area area = 0; area < AREA_FIXED; area++)
        if (area != AREA_PROGRAM || model->programs.n)
            tree->top[area] = add_fixed(tree, tree->root, names[area], NODE_FOLDER, area);
    Node *own = add_fixed(tree, tree->root, ".ckptfs", NODE_FOLDER, AREA_FIXED);
    add_fixed(tree, own, "status", NODE_STATUS, AREA_FIXED);
    add_fixed(tree, own, "log", NODE_LOG, AREA_FIXED);
    add_fixed(tree, own, "control", NODE_CONTROL, AREA_FIXED);
    if (tree->broken)
        return FAIL_MEMORY(err);
    for (Area area = AREA_NPY; area <= AREA_STATS; area++) {
        tree->top[area]->subject = tree->top[AREA_PARAMS];
        tree->top[AREA_PARAMS]->views[area - AREA_NPY] = node_hold(tree->top[area]);
    }
    if (model->programs.n)
        tree->top[AREA_PROGRAM]->source = model->programs.at[0];
    for (size_t i = 0; i < tree->store.notices.n; i++)
        tree_log(tree, NULL, "%s", tree->store.notices.at[i]);
    for (size_t i = 0; i < model->warnings.n; i++)
        tree_log(tree, NULL, "%s", model->warnings.at[i]);
    TRY(new_tables(tree, err));
    return place_items(tree, err);
}

void tree_free(Tree *tree)
{
    /* Whatever the kernel still held, it holds no longer: an unmount drops queued releases. */
    while (tree->handles)
        tree_close(tree, tree->handles);
    for (Node *node = tree->nodes; node; node = node->next) {
        node->refs = UINT32_MAX;
        node->tensor = NULL;
        memset(node->views, 0, sizeof node->views);
    }
    for (Node *node = tree->nodes; node; node = node->next)
        for (Link *link = node->names; link; link = link->next_name)
            link->origin = NULL;
    for (Node *node = tree->nodes; node; node = node->next)
        if (node->folder)
            EACH_LINK (link, node)
                link_drop(tree, link);
    while (tree->nodes)
        node_release(tree, tree->nodes, tree->nodes->refs);
    for (size_t i = 0; i < ITEM_AREAS; i++)
        free(tree->link_of[i]);
    free(tree->bearer);
    buf_free(&tree->log);
    store_close(&tree->store);
}

/* Gives a link its place in the new model, or none. `home` is left for place_item() to set. */
static void carry(Tree *tree, Link *link, const Item *landed)
{
    Area area = link->folder->area;
    bool gone = link->removed && link->verdict == READY;
    bool emptied =
        landed && area == AREA_META && !(landed->flags & ITEM_META) && !folder_after(link->node, 0);
    link->origin = gone || emptied ? NULL : landed;
    link->home = NULL;
    link->drafted = NULL;
    if (link->origin) {
        tree->link_of[area][landed->index] = link;
        return;
    }
    link->removed = link->due = true;
    link_note_change(tree, link);
}

static void carry_links(Tree *tree, const Draft *draft, Link **const old[ITEM_AREAS])
{
    for (Link *link = tree->changed; link; link = link->next_changed)
        if (!link->home && link->drafted)
            carry(tree, link, link->drafted->landed);
    for (size_t area = 0; area < ITEM_AREAS; area++)
        for (size_t i = 1; i < draft->model->items.n; i++)
            if (old[area][i])
                carry(tree, old[area][i], draft->copies[i]->landed);
}

/* Live names choose first which tensor their node goes on as. */
static int bind_files(Tree *tree, Err *err)
{
    for (int removed = 0; removed < 2; removed++) {
        for (size_t area = 0; area < ITEM_AREAS; area++) {
            for (size_t i = 1; i < tree->store.model->items.n; i++) {
                Link *link = tree->link_of[area][i];
                if (!link || link->removed != removed)
                    continue;
                if (!link->node->folder)
                    TRY(bind_file(tree, link, err));
                const Link *above = tree->link_of[area][link->origin->parent->index];
                if (!above || above->node != link->folder ||
                    strcmp(link->name, link->origin->name) != 0)
                    link_unname(link);
            }
        }
    }
    return 0;
}

static bool has_no_place(const Link *link)
{
    return link->removed && !link->home && !link->origin;
}

/* A link below one that has no place goes with it. */
static void drop_placeless(Tree *tree)
{
    Link *kept = NULL;
    for (Link *link; (link = kept ? kept->next_changed : tree->changed);) {
        const Link *above = link->folder->names;
        while (above && !has_no_place(above))
            above = above->folder->names;
        if (has_no_place(link) && !above)
            link_drop(tree, link);
        else if (above)
            link_forget_change(tree, link);
        else
            kept = link;
    }
}

static int rebind(Tree *tree, const Draft *draft, Err *err)
{
    Link **const old[ITEM_AREAS] = {tree->link_of[AREA_PARAMS], tree->link_of[AREA_META]};
    const Model *model = tree->store.model;
    tree->epoch++;
    TRY(new_tables(tree, err));
    carry_links(tree, draft, old);
    for (size_t i = 0; i < ITEM_AREAS; i++)
        free(old[i]);
    for (Link *link = tree->changed; link; link = link->next_changed)
        if (has_no_place(link))
            link_unname(link);
    TRY(bind_files(tree, err));
    TRY(place_items(tree, err));
    drop_placeless(tree);
    if (!tree->top[AREA_PROGRAM])
        return 0;
    tree->top[AREA_PROGRAM]->source = model->programs.at[0];
    tree->top[AREA_PROGRAM]->epoch = tree->epoch;
    return tree->top[AREA_PROGRAM]->folder->filled ? shelf_fill(tree, tree->top[AREA_PROGRAM], err)
                                                   : 0;
}

void tree_rebind(Tree *tree, const Draft *draft)
{
    Err err;
    if ((tree->broken = rebind(tree, draft, &err) < 0))
        tree_log(tree, NULL, "the commit is done, but the tree cannot follow it: %s", err.msg);
    node_changed(folder_find(tree->root, "index.tsv")->node);
    /* What has no place any more is a plain file, with the bytes that were kept for it if any. */
    for (Node *node = tree->nodes; node; node = node->next) {
        if (node->epoch == tree->epoch)
            continue;
        node->tensor = NULL;
        node->field = NULL;
        node->source = NULL;
        if (node->pending && node->pending->stage && node->pending->stage->base)
            node_settle(tree, node);
    }
}
