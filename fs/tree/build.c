#include "fs/tree/build.h"

#include "fs/tree/bind.h"
#include "fs/tree/content.h"
#include "fs/tree/file.h"
#include "fs/tree/items.h"
#include "fs/tree/link.h"
#include "fs/tree/log.h"
#include "fs/tree/program.h"
#include "fs/tree/reports.h"
#include "fs/tree/whole.h"

#include <stdlib.h>

/* A new view is one more row here. */
#define VIEWS(ROW)  \
    ROW(area_npy)   \
    ROW(area_text)  \
    ROW(area_stats) \
    ROW(area_png)   \
    ROW(area_safetensors)

#define DECLARE(name) extern const Area name;
#define ADDRESS(name) &(name),

VIEWS(DECLARE)
static const Area *const areas[] = {&area_params, &area_meta, &area_program, VIEWS(ADDRESS)};

static Node *add_fixed(Tree *tree, Node *folder, const char *name, const NodeKind *kind,
                       const Area *area)
{
    Link *link = folder ? link_add(tree, folder, name,
                                   node_new(tree, kind, area, folder->ino, name), NAME_STORED)
                        : NULL;
    tree->broken |= !link;
    return link ? link->node : NULL;
}

static void add_area(Tree *tree, const Area *area)
{
    if (area->role == AREA_PROGRAM && !tree->store.model->programs.n)
        return;
    Node *top = add_fixed(tree, tree->root, area->name, area->folders, area);
    if (!area->view)
        tree->top[area->role] = top;
    else if (!tree->broken)
        view_attach(top, tree->top[AREA_PARAMS]);
}

int tree_build(Tree *tree, Err *err)
{
    const Model *model = tree->store.model;
    for (size_t i = 0; i < model->sources.n; i++)
        if (i == 0 || model->sources.at[i]->seen.st_mtime > tree->mtime.tv_sec)
            tree->mtime = model->sources.at[i]->seen.st_mtim;
    if (!(tree->root = node_new(tree, area_fixed.folders, &area_fixed, 0, "")))
        return FAIL_MEMORY(err);
    node_hold(tree->root)->ino = 1;
    add_fixed(tree, tree->root, "index.tsv", &index_file, &area_fixed);
    for (size_t i = 0; i < COUNT(areas); i++)
        add_area(tree, areas[i]);
    Node *own = add_fixed(tree, tree->root, ".ckptfs", area_fixed.folders, &area_fixed);
    add_fixed(tree, own, "status", &status_file, &area_fixed);
    add_fixed(tree, own, "log", &log_file, &area_fixed);
    add_fixed(tree, own, "control", &control_file, &area_fixed);
    if (tree->broken)
        return FAIL_MEMORY(err);
    for (size_t i = 0; i < tree->store.notices.n; i++)
        tree_log(tree, NULL, "%s", tree->store.notices.at[i]);
    for (size_t i = 0; i < model->warnings.n; i++)
        tree_log(tree, NULL, "%s", model->warnings.at[i]);
    return tree_bind(tree, err);
}

void tree_free(Tree *tree)
{
    /* Whatever the kernel still held, it holds no longer: an unmount drops queued releases. */
    while (tree->handles)
        tree_close(tree, tree->handles);
    for (Node *node = tree->nodes; node; node = node->next) {
        content_discard(tree, node);
        node->refs = UINT32_MAX;
        node->tensor = NULL;
        node->views = NULL;
        for (Link *link = node->names; link; link = link->next_name)
            link->origin = NULL;
    }
    for (Node *node = tree->nodes; node; node = node->next)
        if (node->folder)
            EACH_LINK (link, node)
                link_drop(tree, link);
    while (tree->nodes)
        node_release(tree, tree->nodes, tree->nodes->refs);
    trash_empty(tree);
    for (size_t i = 0; i < ITEM_AREAS; i++)
        free(tree->link_of[i]);
    free(tree->node_of);
    buf_free(&tree->log);
    store_close(&tree->store);
}
