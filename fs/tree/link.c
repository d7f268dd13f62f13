/* Links, and the folders that hold them: in order for listing, and hashed for finding. */
#include "fs/tree/node.h"

#include <stdlib.h>

static Link **bucket_of(const Folder *folder, const char *name)
{
    return &folder->buckets[map_hash(str(name)) & (folder->bucket_count - 1)];
}

static void add_to_bucket(Folder *folder, Link *link)
{
    Link **bucket = bucket_of(folder, link->name);
    link->next_in_bucket = *bucket;
    link->unnamed = false;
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
        Link *link = f->entries[i].link;
        if (link)
            entries[kept++] = f->entries[i];
        if (link && !link->unnamed)
            add_to_bucket(f, link);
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

void link_unname(Link *link)
{
    if (link->unnamed)
        return;
    Link **at = bucket_of(link->folder->folder, link->name);
    while (*at != link)
        at = &(*at)->next_in_bucket;
    *at = link->next_in_bucket;
    link->unnamed = true;
}

static void leave(Link *link)
{
    Folder *f = link->folder->folder;
    link_unname(link);
    f->entries[first_after(f, link->order - 1)].link = NULL;
    f->present--;
}

void link_point(Tree *tree, Link *link, Node *node)
{
    Node *old = link->node;
    if (old) {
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
    if (old)
        node_release(tree, old, 1);
}

Link *link_add(Tree *tree, Node *folder, const char *name, Node *node)
{
    Link *link = node && make_room(folder->folder) ? calloc(1, sizeof *link) : NULL;
    if (!link || !(link->name = strdup(name))) {
        free(link);
        if (node)
            node_release(tree, node_hold(node), 1);
        return NULL;
    }
    enter(tree, link, folder);
    link_point(tree, link, node);
    return link;
}

void link_drop(Tree *tree, Link *link)
{
    if (link->node->folder)
        EACH_LINK (child, link->node)
            link_drop(tree, child);
    if (link->origin && tree->link_of[link->folder->area][link->origin->index] == link)
        tree->link_of[link->folder->area][link->origin->index] = NULL;
    link_forget_change(tree, link);
    leave(link);
    link_point(tree, link, NULL);
    free(link->name);
    free(link);
}

int link_move(Tree *tree, Link *link, Node *folder, const char *name, Err *err)
{
    char *copy = make_room(folder->folder) ? strdup(name) : NULL;
    if (!copy)
        return FAIL_MEMORY(err);
    leave(link);
    free(link->name);
    link->name = copy;
    enter(tree, link, folder);
    return 0;
}

void link_note_change(Tree *tree, Link *link)
{
    tree->salt += tree->salt == 0;
    if (link->listed)
        return;
    link->listed = true;
    link->previous_changed = tree->last_changed;
    link->next_changed = NULL;
    *(tree->last_changed ? &tree->last_changed->next_changed : &tree->changed) = link;
    tree->last_changed = link;
}

void link_forget_change(Tree *tree, Link *link)
{
    if (!link->listed)
        return;
    *(link->previous_changed ? &link->previous_changed->next_changed : &tree->changed) =
        link->next_changed;
    *(link->next_changed ? &link->next_changed->previous_changed : &tree->last_changed) =
        link->previous_changed;
    link->listed = false;
    link->verdict = IGNORED;
    link->drafted = NULL;
}

bool link_is_moved(const Link *link)
{
    return link->origin &&
           (link->folder != link->home || strcmp(link->name, link->origin->name) != 0);
}

bool link_is_retargeted(const Link *link)
{
    return link->origin && link->origin->kind == ITEM_TENSOR &&
           link->node->tensor != link->origin->tensor;
}

Link *folder_find(const Node *folder, const char *name)
{
    Link *link = folder->folder->buckets ? *bucket_of(folder->folder, name) : NULL;
    while (link && strcmp(link->name, name) != 0)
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

const Item *folder_item(const Tree *tree, const Node *folder)
{
    return folder->area < AREA_PROGRAM && folder == tree->top[folder->area]
               ? tree->store.model->root
           : folder->names ? folder->names->origin
                           : NULL;
}
