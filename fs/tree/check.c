#include "fs/tree/check.h"

#include "fs/tree/change.h"
#include "fs/tree/content.h"
#include "fs/tree/link.h"
#include "fs/tree/program.h"

#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(number, node, condition) ((condition) ? (void)0 : fail(number, node, #condition))

static _Noreturn void fail(int number, const Node *node, const char *condition)
{
    Buf path = {0};
    node_path(&path, node);
    fprintf(stderr, "invariant %d does not hold for '%s': %s\n", number, buf_text(&path),
            condition);
    abort();
}

static bool is_in_model(const Tree *tree, const Item *item)
{
    const Model *model = tree->store.model;
    return item->index < model->items.n && model->items.at[item->index] == item;
}

static void check_place(const Tree *tree, const Link *link)
{
    const Node *node = link->node;
    const Item *origin = link->origin;
    REQUIRE(3, node, !origin == !(name_has_place(link->state) && role_of(node) <= AREA_META));
    REQUIRE(5, node, !link->stored_name || (link->state != NAME_STORED && link_var(link)));
    if (!origin)
        return;
    REQUIRE(3, node, is_in_model(tree, origin));
    REQUIRE(3, node, tree->link_of[role_of(node)][origin->index] == link);
    REQUIRE(3, node, !origin->parent || tree->link_of[role_of(node)][origin->parent->index]);
    REQUIRE(3, node, (origin->kind == ITEM_FOLDER) == (node->folder != NULL));
    bool differs = link_is_moved(tree, link) || link_is_retargeted(link);
    REQUIRE(4, node, link->state != (differs ? NAME_STORED : NAME_CHANGED));
    REQUIRE(5, node, !link_is_moved(tree, link) || (origin->flags & ITEM_FREE));
    REQUIRE(6, node, origin->kind != ITEM_VALUE || node->field == origin->field);
}

static void check_link(const Tree *tree, const Link *link)
{
    const Node *node = link->node;
    const Link *above = link->folder->names;
    REQUIRE(1, node, !name_is_live(link->state) || !link_namesake(link));
    REQUIRE(2, node, link->folder == tree->root || node_named(link->folder)->names);
    REQUIRE(2, node, !above || name_is_live(above->state) || name_is_gone(link->state));
    REQUIRE(2, node, !above || above->state != NAME_SCRATCH || link->state == NAME_SCRATCH);
    REQUIRE(2, node, link->folder == tree->root || link->folder->area == node->area);
    REQUIRE(2, node, link->state != NAME_HIDDEN || role_of(node) == AREA_VIEW);
    REQUIRE(6, node, !node->field || link->state != NAME_NEW);
    REQUIRE(7, node, !node_is_plain(node) || !name_is_live(link->state) || content_stage(node));
    check_place(tree, link);
}

static void check_binding(const Tree *tree, const Node *node)
{
    const Model *model = tree->store.model;
    REQUIRE(6, node, !!node->tensor + !!node->field + !!node->subject + !!node->part <= 1);
    if (node->tensor) {
        REQUIRE(6, node, node->tensor->index < model->tensors.n);
        REQUIRE(6, node, model->tensors.at[node->tensor->index] == node->tensor);
        REQUIRE(6, node, tree->node_of[node->tensor->index] == node);
    }
    REQUIRE(6, node, !node->subject || node_view(node->subject, node->area) == node);
}

static void check_content(const Node *node)
{
    const Content *content = node->content;
    const Stage *stage = content->stage;
    REQUIRE(8, node, content->node == node && content->state != CONTENT_STORED && !node->folder);
    REQUIRE(8, node, !content_is_unflushed(content->state) || (node->writers && stage));
    REQUIRE(8, node, content->state != CONTENT_IMPORTED || (node->writers && node->area->view));
    REQUIRE(8, node, !content->truncator || content->truncator->node == node);
    REQUIRE(9, node,
            !stage || !stage->base || (node->tensor && stage->base == node->tensor->bytes));
}

/* Returns how many changes are about the node or its names. */
static size_t check_node(const Tree *tree, const Node *node)
{
    size_t changes = node->content != NULL, names = 0;
    check_binding(tree, node);
    if (node->content)
        check_content(node);
    for (const Link *link = node->names; link; link = link->next_name, names++) {
        REQUIRE(1, node, link->node == node);
        REQUIRE(1, node, folder_after(link->folder, link->order - 1) == link);
        check_link(tree, link);
        changes += link->state != NAME_STORED;
    }
    REQUIRE(2, node, !node->folder || names <= 1);
    REQUIRE(11, node, node->refs && node->refs >= names + node->handles + !!node->subject);
    REQUIRE(11, node, node->writers <= node->handles);
    return changes;
}

void tree_check(const Tree *tree)
{
    const Model *model = tree->store.model;
    size_t changes = 0, handles = 0;
    if (tree->broken)
        return;
    for (const Node *node = tree->nodes; node; node = node->next) {
        changes += check_node(tree, node);
        handles += node->handles;
    }
    for (size_t i = 0; i < model->items.n; i++) {
        unsigned flags = model->items.at[i]->flags;
        REQUIRE(3, tree->root, !(flags & ITEM_PARAMS) || tree->link_of[AREA_PARAMS][i]);
        REQUIRE(3, tree->root, !(flags & ITEM_META) || tree->link_of[AREA_META][i]);
    }
    EACH_CHANGE (change, tree) {
        const Link *link = change_link(change);
        const Node *node = link ? link->node : change_content(change)->node;
        REQUIRE(10, node, link ? link->state != NAME_STORED : &node->content->change == change);
        changes--;
    }
    REQUIRE(10, tree->root, changes == 0);
    for (const Handle *handle = tree->handles; handle; handle = handle->next)
        handles--;
    REQUIRE(11, tree->root, handles == 0);
}
