#include "fs/tree/bind.h"

#include "core/model/nest.h"
#include "fs/tree/change.h"
#include "fs/tree/content.h"
#include "fs/tree/link.h"
#include "fs/tree/log.h"
#include "fs/tree/program.h"
#include "fs/tree/whole.h"

#include <stdlib.h>

static const unsigned shown_by[ITEM_AREAS] = {ITEM_PARAMS, ITEM_META};

static void bind_tensor(Tree *tree, Node *node, const Tensor *tensor)
{
    node->tensor = tensor;
    tree->node_of[tensor->index] = node;
    if (content_stage(node) && content_stage(node)->base)
        content_stage(node)->base = tensor->bytes;
}

Node *tree_tensor_node(Tree *tree, const Tensor *tensor)
{
    if (tree->node_of[tensor->index])
        return tree->node_of[tensor->index];
    const Area *area = tree->top[AREA_PARAMS]->area;
    const Item *item = model_shown(tree->store.model, tensor->item);
    const Link *above = tree->link_of[AREA_PARAMS][item->parent->index];
    Node *node = node_new(tree, area->files, area, above ? above->node->ino : 0, item->name);
    if (node)
        bind_tensor(tree, node, tensor);
    return node;
}

static void bind_link(Tree *tree, Link *link, const Item *item)
{
    link->origin = item;
    tree->link_of[role_of(link->node)][item->index] = link;
    if (item_key_type(item) != KEY_UNKNOWN)
        link->key_type = item_key_type(item);
    if (item->kind == ITEM_VALUE) {
        link->node->field = item->field;
        link->node->version++;
    }
}

int tree_show_item(Tree *tree, AreaRole role, const Item *item, Err *err)
{
    if (tree->link_of[role][item->index])
        return 0;
    TRY(tree_show_item(tree, role, item->parent, err));
    Node *folder = tree->link_of[role][item->parent->index]->node;
    const Area *area = folder->area;
    Node *node = item->kind == ITEM_TENSOR
                     ? tree_tensor_node(tree, item->tensor)
                     : node_new(tree, item->kind == ITEM_FOLDER ? area->folders : area->files, area,
                                folder->ino, item->name);
    Link *link = link_add(tree, folder, item->name, node, NAME_STORED);
    if (!link)
        return FAIL_MEMORY(err);
    bind_link(tree, link, item);
    return 0;
}

static int show_items(Tree *tree, Err *err)
{
    const Model *model = tree->store.model;
    for (AreaRole role = 0; role < (AreaRole)ITEM_AREAS; role++) {
        for (size_t i = 1; i < model->items.n; i++) {
            const Item *item = model->items.at[i];
            if (tree->link_of[role][i])
                TRY(tree_show_item(tree, role, item->parent, err));
            else if (item->flags & shown_by[role])
                TRY(tree_show_item(tree, role, item, err));
        }
    }
    return 0;
}

/* Gives the tree empty tables for the store's model, and frees the old ones. */
static int new_tables(Tree *tree, Err *err)
{
    const Model *model = tree->store.model;
    bool made = true;
    free(tree->node_of);
    made &= (tree->node_of = calloc(model->tensors.n + 1, sizeof(Node *))) != NULL;
    for (size_t role = 0; role < ITEM_AREAS; role++) {
        free(tree->link_of[role]);
        made &= (tree->link_of[role] = calloc(model->items.n, sizeof(Link *))) != NULL;
    }
    if (!made)
        return FAIL_MEMORY(err);
    for (size_t role = 0; role < ITEM_AREAS; role++)
        bind_link(tree, tree->top[role]->names, model->root);
    return 0;
}

int tree_bind(Tree *tree, Err *err)
{
    TRY(new_tables(tree, err));
    TRY(show_items(tree, err));
    return program_rebind(tree, NULL, err);
}

/* A link on its way from the old model to the new. */
typedef struct {
    Link *link;
    const Item *item; /* in the new model; NULL if it has no place there */
    bool follows;     /* it goes wherever its item is, as no move of it is held back */
    bool retargeted;  /* it names another tensor, and that change is held back */
} Passage;

/* A node, and the tensor of the new model that its old tensor has become. */
typedef struct {
    Node *node;
    const Tensor *tensor;
} Successor;

typedef struct {
    Tree *tree;
    const Draft *draft;
    const CommittedName *names;
    size_t n;
    Arena arena;
    VEC(Passage) passages;
    VEC(Successor) successors;
    Map parts; /* by the address of a node of program/: what it showed */
} Rebinding;

static void plan_passages(Rebinding *r)
{
    Tree *tree = r->tree;
    const Model *old = r->draft ? r->draft->model : tree->store.model;
    Map committed = {0};
    RESERVE(&r->arena, &r->passages, r->n + old->items.n);
    for (const CommittedName *name = r->names; name && name < r->names + r->n; name++) {
        map_put_by_address(&r->arena, &committed, name->link, name);
        if (name->added)
            PUSH(&r->arena, &r->passages, (Passage){name->link, name->added->landed, true, false});
    }
    for (size_t role = 0; role < ITEM_AREAS; role++) {
        for (size_t i = 1; i < old->items.n; i++) {
            Link *link = tree->link_of[role][i];
            if (!link)
                continue;
            bool held = link->state != NAME_STORED && !map_get_by_address(&committed, link);
            const Item *item = !held && name_is_gone(link->state) ? NULL
                               : r->draft                         ? r->draft->copies[i]->landed
                                                                  : link->origin;
            PUSH(&r->arena, &r->passages,
                 (Passage){link, item, !held || !link_is_moved(tree, link),
                           held && link_is_retargeted(link)});
        }
    }
}

static void plan_successors(Rebinding *r)
{
    const Item *root = r->draft ? r->draft->root : r->tree->store.model->root;
    RESERVE(&r->arena, &r->successors, r->tree->store.model->tensors.n);
    EACH_ITEM (item, root) {
        const Tensor *old = item->kind == ITEM_TENSOR ? tensor_base(item->tensor) : NULL;
        Node *node = old ? r->tree->node_of[old->index] : NULL;
        if (node)
            PUSH(&r->arena, &r->successors,
                 (Successor){node, r->draft ? item->landed->tensor : old});
    }
}

/* Nothing may point into the old model afterwards, whatever becomes of the rest. */
static void unbind(Tree *tree)
{
    for (Node *node = tree->nodes; node; node = node->next) {
        node->tensor = NULL;
        node->field = NULL;
        node->part = NULL;
        for (Link *link = node->names; link; link = link->next_name)
            link->origin = NULL;
    }
}

static void offer(Tree *tree, Node *node, const Tensor *tensor)
{
    if (!node->tensor && !tree->node_of[tensor->index])
        bind_tensor(tree, node, tensor);
}

static bool names_own_tensor(const Passage *p)
{
    return p->item && p->item->kind == ITEM_TENSOR && !p->retargeted;
}

/* A format with no ties makes two tensors of a node with two names. The node goes on as the tensor
 * of its first live name, and the other name gets a new node. */
static int bind_tensors(Rebinding *r, Err *err)
{
    Tree *tree = r->tree;
    for (int live = 1; live >= 0; live--)
        EACH (const Passage, p, r->passages)
            if (names_own_tensor(p) && name_is_live(p->link->state) == live)
                offer(tree, p->link->node, p->item->tensor);
    for (size_t i = 0; i < r->successors.n; i++)
        offer(tree, r->successors.at[i].node, r->successors.at[i].tensor);
    EACH (const Passage, p, r->passages) {
        Node *node = p->link->node;
        /* A name that is gone may have been given a tensor that has now left the model. */
        bool empty = p->item && p->retargeted && !node->tensor && !node->content;
        if ((names_own_tensor(p) || empty) && !(node = tree_tensor_node(tree, p->item->tensor)))
            return FAIL_MEMORY(err);
        if (node != p->link->node)
            link_point(tree, p->link, node);
    }
    return 0;
}

/* Drops the links that have lost their places. Whatever is still below such a link is dropped with
 * it. */
static void drop_placeless(Rebinding *r)
{
    Map placeless = {0};
    VEC(Link *) outermost = {0};
    EACH (const Passage, p, r->passages)
        if (!p->item)
            map_put_by_address(&r->arena, &placeless, p->link, p);
    EACH (const Passage, p, r->passages) {
        const Link *above = p->item ? NULL : p->link->folder->names;
        while (above && !map_get_by_address(&placeless, above))
            above = above->folder->names;
        if (!p->item && !above)
            PUSH(&r->arena, &outermost, p->link);
    }
    for (size_t i = 0; i < outermost.n; i++) {
        if (name_is_live(outermost.at[i]->state) && outermost.at[i]->node->content)
            tree_log(r->tree, outermost.at[i]->node, "dropped, as the checkpoint no longer has it");
        link_drop(r->tree, outermost.at[i]);
    }
}

static void revive_mirror(Tree *tree, Link *folder)
{
    for (; folder && name_is_gone(folder->state); folder = folder->folder->names)
        link_apply(tree, folder, ON_REFILL);
}

/* The new model may have put an item in a folder whose removal is held back. The item is then
 * removed with the folder. A folder that is only a mirror comes back instead, as its removal was
 * meant for the values that it had. */
static void meet_removed_folders(Tree *tree)
{
    for (size_t role = 0; role < ITEM_AREAS; role++) {
        for (size_t i = 1; i < tree->store.model->items.n; i++) {
            Link *link = tree->link_of[role][i], *above = link ? link->folder->names : NULL;
            if (!link || !name_is_live(link->state) || name_is_live(above->state))
                continue;
            if (link_principal(tree, above) != above)
                revive_mirror(tree, above);
            else
                link_apply(tree, link, ON_REMOVE);
        }
    }
}

/* A dict that has no values left does not show in meta/. */
static void drop_empty_mirrors(Tree *tree)
{
    for (size_t i = tree->store.model->items.n; i-- > 1;) {
        Link *link = tree->link_of[AREA_META][i];
        if (link && link->state == NAME_STORED && !(link->origin->flags & ITEM_META) &&
            !link->node->folder->present)
            link_drop(tree, link);
    }
}

/* A pending name that the checkpoint has just given to something else makes way for it. */
static int make_way(Rebinding *r, Link *link, Err *err)
{
    const char *name = link->name;
    for (unsigned i = 1; folder_find(link->folder, name); i++)
        name = arena_printf(&r->arena, "%.200s.%u", link->name, i);
    tree_log(r->tree, link->node, "renamed to '%s', as the checkpoint now has its name", name);
    TRY(link_move(r->tree, link, link->folder, name, err));
    change_refuse(r->tree, &link->change, "the checkpoint took its name; rename it, or revert it");
    return 0;
}

/* Changes that were held back may have come true, or have lost their names or their bytes. */
static int review_changes(Rebinding *r, Err *err)
{
    Tree *tree = r->tree;
    for (Change *change = tree->changes, *next; change; change = next) {
        Link *link = change_link(change);
        Content *content = change_content(change);
        next = change->next;
        if (content && content->stage && content->stage->base && !content->node->tensor)
            content_discard(tree, content->node);
        else if (link && link->state == NAME_CHANGED && !link_is_moved(tree, link) &&
                 !link_is_retargeted(link))
            link_apply(tree, link, ON_MATCH);
        else if (link && name_is_live(link->state) && link_namesake(link) &&
                 (!name_has_place(link->state) || link_is_moved(tree, link)))
            TRY(make_way(r, link, err));
    }
    return 0;
}

static int rebind(void *context, Err *err)
{
    Rebinding *r = context;
    Tree *tree = r->tree;
    plan_passages(r);
    plan_successors(r);
    for (const Node *node = tree->nodes; node; node = node->next)
        if (node->part)
            map_put_by_address(&r->arena, &r->parts, node, node->part);
    unbind(tree);
    TRY(new_tables(tree, err));
    EACH (const Passage, p, r->passages)
        if (p->item)
            bind_link(tree, p->link, p->item);
    TRY(bind_tensors(r, err));
    TRY(show_items(tree, err));
    EACH (const Passage, p, r->passages)
        if (p->item && p->follows && link_is_moved(tree, p->link))
            TRY(link_move(tree, p->link, link_home(tree, p->link), p->item->name, err));
    for (const CommittedName *name = r->names; name && name < r->names + r->n; name++) {
        bool in_program = role_of(name->link->node) == AREA_PROGRAM;
        if (in_program && name_is_gone(name->link->state))
            link_drop(tree, name->link);
        else if (in_program || name->link->origin)
            link_apply(tree, name->link, ON_MATCH);
    }
    drop_placeless(r);
    drop_empty_mirrors(tree);
    meet_removed_folders(tree);
    TRY(program_rebind(tree, &r->parts, err));
    return review_changes(r, err);
}

void tree_rebind(Tree *tree, const Draft *draft, const CommittedName *names, size_t n)
{
    Rebinding r = {.tree = tree, .draft = draft, .names = names, .n = n};
    Err err;
    wholes_withdraw(tree);
    if ((tree->broken = arena_guard(rebind, &r, &err) < 0)) {
        tree_log(tree, NULL, "the commit is done, but the tree cannot follow it: %s", err.msg);
        unbind(tree);
        for (Node *node = tree->nodes; node; node = node->next)
            if (content_stage(node) && content_stage(node)->base)
                content_discard(tree, node);
    }
    arena_free(&r.arena);
    tree->revision++;
    node_changed(folder_find(tree->root, "index.tsv")->node);
}
