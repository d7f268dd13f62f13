#include "fs/tree/link.h"

#include "fs/tree/change.h"
#include "fs/tree/content.h"
#include "fs/tree/log.h"

#include <stdlib.h>

static Link **bucket_of(const Folder *folder, const char *name)
{
    return &folder->buckets[map_hash(str(name)) & (folder->bucket_count - 1)];
}

static void add_to_bucket(Folder *folder, Link *link)
{
    Link **bucket = bucket_of(folder, link->name);
    link->next_in_bucket = *bucket;
    *bucket = link;
}

/* Makes room for one more link, closing the gaps left by those that have gone. */
static bool make_room(Folder *f)
{
    if (f->n < f->cap)
        return true;
    size_t cap = 4, kept = 0;
    while (cap < 2 * f->present)
        cap *= 2;
    struct Entry *entries = calloc(cap, sizeof *entries);
    Link **buckets = calloc(cap / 2, sizeof(Link *));
    if (!entries || !buckets) {
        free(entries);
        free(buckets);
        return false;
    }
    free(f->buckets);
    f->buckets = buckets;
    f->bucket_count = cap / 2;
    for (size_t i = 0; i < f->n; i++) {
        if (f->entries[i].link) {
            entries[kept++] = f->entries[i];
            add_to_bucket(f, f->entries[i].link);
        }
    }
    free(f->entries);
    f->entries = entries;
    f->n = kept;
    f->cap = cap;
    return true;
}

static size_t first_after(const Folder *f, uint64_t order)
{
    size_t low = 0, high = f->n;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (f->entries[middle].order > order)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void enter(Tree *tree, Link *link, Node *folder)
{
    Folder *f = folder->folder;
    link->folder = folder;
    link->order = ++tree->orders;
    f->entries[f->n++] = (struct Entry){link->order, link};
    f->present++;
    add_to_bucket(f, link);
}

/* The link is about to stop leading from its name to its node. */
static void note_loss(Tree *tree, const Link *link)
{
    if (!name_is_live(link->state) || role_of(link->folder) == AREA_VIEW)
        return;
    for (size_t i = 0; i < COUNT(tree->foreseen); i++)
        if (tree->foreseen[i].folder == link->folder && !strcmp(tree->foreseen[i].name, link->name))
            return;
    tree->lost_names = true;
}

static void leave(Tree *tree, Link *link)
{
    note_loss(tree, link);
    Folder *f = link->folder->folder;
    Link **at = bucket_of(f, link->name);
    while (*at != link)
        at = &(*at)->next_in_bucket;
    *at = link->next_in_bucket;
    f->entries[first_after(f, link->order - 1)].link = NULL;
    f->present--;
}

void link_point(Tree *tree, Link *link, Node *node)
{
    Node *old = link->node;
    if (old) {
        note_loss(tree, link);
        Link **at = &old->names;
        while (*at != link)
            at = &(*at)->next_name;
        *at = link->next_name;
    }
    link->node = node;
    link->next_name = NULL;
    if (node) {
        Link **end = &node_hold(node)->names;
        while (*end)
            end = &(*end)->next_name;
        *end = link;
    }
    if (old && !old->names && !old->handles && !old->subject && old->content) {
        content_discard(tree, old);
        node_changed(old);
    }
    if (old)
        node_release(tree, old, 1);
}

Link *link_add(Tree *tree, Node *folder, const char *name, Node *node, NameState state)
{
    Link *link = node && make_room(folder->folder) ? calloc(1, sizeof *link) : NULL;
    if (!link || !(link->name = strdup(name))) {
        free(link);
        if (node)
            node_release(tree, node_hold(node), 1);
        return NULL;
    }
    link->change.subject = CHANGE_OF_NAME;
    link->state = state;
    enter(tree, link, folder);
    link_point(tree, link, node);
    if (state != NAME_STORED)
        change_add(tree, &link->change);
    return link;
}

static void empty_folder(Tree *tree, Node *folder)
{
    EACH_LINK (child, folder) {
        if (name_is_live(child->state) && child->node->content)
            tree_log(tree, child->node, "dropped, as its folder is gone");
        link_drop(tree, child);
    }
    for (Node *view = folder->views; view; view = view->next_view)
        empty_folder(tree, view);
}

void link_drop(Tree *tree, Link *link)
{
    if (link->node->folder)
        empty_folder(tree, link->node);
    if (link->origin)
        tree->link_of[role_of(link->node)][link->origin->index] = NULL;
    if (link->state != NAME_STORED)
        change_remove(tree, &link->change);
    leave(tree, link);
    link_point(tree, link, NULL);
    free(link->stored_name);
    free(link->name);
    free(link);
}

int link_move(Tree *tree, Link *link, Node *folder, const char *name, Err *err)
{
    char *copy = make_room(folder->folder) ? strdup(name) : NULL;
    if (!copy)
        return FAIL_MEMORY(err);
    leave(tree, link);
    free(link->name);
    link->name = copy;
    enter(tree, link, folder);
    return 0;
}

int link_rename(Tree *tree, Link *link, Node *folder, const char *name, Err *err)
{
    bool leaves = link->state == NAME_STORED && !link->origin;
    char *left = leaves ? strdup(link->name) : NULL;
    int rc = leaves && !left ? FAIL_MEMORY(err) : link_move(tree, link, folder, name, err);
    if (rc == 0 && leaves)
        link->stored_name = left;
    else
        free(left);
    return rc;
}

void link_apply(Tree *tree, Link *link, NameEvent event)
{
    tree->salt += tree->salt == 0;
    if (link->state == NAME_STORED)
        change_add(tree, &link->change);
    if (!name_is_live(name_after(link->state, event)))
        note_loss(tree, link);
    link->state = name_after(link->state, event);
    if (link->state == NAME_CHANGED && !link_is_moved(tree, link) && !link_is_retargeted(link))
        link->state = name_after(link->state, ON_MATCH);
    if (link->state != NAME_STORED) {
        change_renew(tree, &link->change);
        return;
    }
    change_remove(tree, &link->change);
    free(link->stored_name);
    link->stored_name = NULL;
}

int link_renew_folder(Tree *tree, Link *link, Err *err)
{
    Node *old = link->node, *node = node_create(tree, old->kind, link->folder, link->name);
    if (!node)
        return FAIL_MEMORY(err);
    node->part = old->part;
    old->part = NULL;
    *node->folder = *old->folder;
    *old->folder = (Folder){0};
    EACH_LINK (child, node)
        child->folder = node;
    views_swap(old, node);
    link_point(tree, link, node);
    return 0;
}

Node *link_home(const Tree *tree, const Link *link)
{
    const Item *parent = link->origin ? link->origin->parent : NULL;
    return parent ? tree->link_of[role_of(link->node)][parent->index]->node : link->folder;
}

const char *link_stored_name(const Link *link)
{
    return link->origin && link->origin->parent ? link->origin->name
           : link->stored_name                  ? link->stored_name
                                                : link->name;
}

bool link_is_moved(const Tree *tree, const Link *link)
{
    return link->folder != link_home(tree, link) || strcmp(link->name, link_stored_name(link)) != 0;
}

bool link_is_retargeted(const Link *link)
{
    return link->origin && link->origin->kind == ITEM_TENSOR &&
           link->node->tensor != link->origin->tensor;
}

Link *link_principal(const Tree *tree, Link *link)
{
    Link *in_params = link->origin ? tree->link_of[AREA_PARAMS][link->origin->index] : NULL;
    return in_params ? in_params : link;
}

static Link *first_in_bucket(const Node *folder, const char *name)
{
    return folder->folder->buckets ? *bucket_of(folder->folder, name) : NULL;
}

static Link *find_live(const Node *folder, const char *name, const Link *other_than)
{
    Link *link = first_in_bucket(folder, name);
    while (link &&
           (link == other_than || !name_is_live(link->state) || strcmp(link->name, name) != 0))
        link = link->next_in_bucket;
    return link;
}

Link *folder_find(const Node *folder, const char *name)
{
    return find_live(folder, name, NULL);
}

Link *link_namesake(const Link *link)
{
    return find_live(link->folder, link->name, link);
}

Link *folder_find_gone(const Node *folder, const char *name, bool is_folder)
{
    Link *link = first_in_bucket(folder, name);
    while (link && (name_is_live(link->state) || !link->node->folder == is_folder ||
                    strcmp(link->name, name) != 0))
        link = link->next_in_bucket;
    return link;
}

Link *folder_after(const Node *folder, uint64_t order)
{
    const Folder *f = folder->folder;
    for (size_t i = first_after(f, order); i < f->n; i++)
        if (f->entries[i].link)
            return f->entries[i].link;
    return NULL;
}

Node *folder_across(const Tree *tree, const Node *folder)
{
    const Item *item = folder_item(folder);
    AreaRole other = role_of(folder) == AREA_PARAMS ? AREA_META : AREA_PARAMS;
    const Link *across = item ? tree->link_of[other][item->index] : NULL;
    return across ? across->node : NULL;
}

Link *folder_find_across(const Tree *tree, const Node *folder, const char *name)
{
    const Node *across = folder_across(tree, folder);
    Link *link = across ? folder_find(across, name) : NULL;
    return link && link_principal(tree, link) == link ? link : NULL;
}
