#include "fs/edit/exchange.h"

#include "fs/edit/commit.h"
#include "fs/edit/places.h"
#include "fs/edit/replace.h"
#include "fs/edit/rules.h"
#include "fs/tree/link.h"

#include <stdlib.h>

/* A file that has no name for a moment keeps its bytes only if it counts as open. */
static void keep_open(Node *file)
{
    node_hold(file)->handles++;
}

static void let_close(Tree *tree, Node *file)
{
    file->handles--;
    node_release(tree, file, 1);
}

static void give_node(Tree *tree, Link *link, Node *node)
{
    link_point(tree, link, node);
    link_apply(tree, link, link->state == NAME_SCRATCH ? ON_MOVE_TO_SCRATCH : ON_MOVE);
}

/* This is how a program replaces a file and keeps the old one. */
static int exchange_content(Editor *ed, Link *link, Link *other, Err *err)
{
    Tree *tree = &ed->tree;
    Node *old = link->node, *file = other->node;
    TRY(check_as_content(tree, file, link, err));
    keep_open(old);
    int rc = take_place(tree, link, file, err);
    if (rc == 0)
        give_node(tree, other, old);
    let_close(tree, old);
    return rc < 0 ? rc : commit_file(ed, file, err);
}

/* Each name keeps its place, as under a rename over it. */
static int exchange_files(Editor *ed, Link *a, Link *b, Err *err)
{
    Tree *tree = &ed->tree;
    Node *of_a = a->node, *of_b = b->node;
    if (a->origin)
        TRY(check_as_tensor(tree, of_b, a, err));
    if (b->origin)
        TRY(check_as_tensor(tree, of_a, b, err));
    keep_open(of_a);
    give_node(tree, a, of_b);
    give_node(tree, b, of_a);
    let_close(tree, of_a);
    return a->origin || b->origin ? commit_name(ed, a->origin ? a : b, err) : 0;
}

/* A folder or a value goes to the other name with all that it is. */
static int exchange_positions(Tree *tree, Link *a, Link *b, Err *err)
{
    bool scratch = a->state == NAME_SCRATCH;
    Node *folder = a->folder;
    TRY(check_move(tree, a, b->folder, b->name, err));
    TRY(check_move(tree, b, a->folder, a->name, err));
    if (scratch != name_is_scratch(b->folder, b->name) ||
        scratch != name_is_scratch(folder, a->name))
        return FAIL(err, EPERM, "a scratch name and a real one can exchange only files");
    char *name = strdup(a->name);
    int rc = name ? link_rename(tree, a, b->folder, b->name, err) : FAIL_MEMORY(err);
    if (rc == 0)
        tree->broken = (rc = link_rename(tree, b, folder, name, err)) < 0;
    free(name);
    TRY(rc);
    link_apply(tree, a, scratch ? ON_MOVE_TO_SCRATCH : ON_MOVE);
    link_apply(tree, b, scratch ? ON_MOVE_TO_SCRATCH : ON_MOVE);
    return 0;
}

static bool is_new_content(const Link *link)
{
    return !name_has_place(link->state) && node_is_plain(link->node);
}

int exchange(Editor *ed, Link *a, Link *b, Err *err)
{
    if (a->node == b->node)
        return 0;
    if (a->node->folder || b->node->folder)
        return exchange_positions(&ed->tree, a, b, err);
    if (name_has_place(a->state) && is_new_content(b))
        return exchange_content(ed, a, b, err);
    if (name_has_place(b->state) && is_new_content(a))
        return exchange_content(ed, b, a, err);
    if (role_of(a->node) == AREA_PARAMS || (is_new_content(a) && is_new_content(b)))
        return exchange_files(ed, a, b, err);
    return exchange_positions(&ed->tree, a, b, err);
}
