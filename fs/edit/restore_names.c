#include "fs/edit/restore_names.h"

#include "core/base/path.h"
#include "fs/edit/places.h"
#include "fs/edit/revert.h"
#include "fs/edit/rules.h"
#include "fs/tree/folder.h"
#include "fs/tree/link.h"

#include <stdlib.h>

typedef enum {
    ENTRY_UNPLACED, /* if it has a link, that is removed for now, which frees its name */
    ENTRY_PLACED,
    ENTRY_REFUSED,
} EntryState;

typedef struct {
    Json *json;
    const char *path;
    size_t depth, index;
    Link *link;   /* the stored name that it is about, or NULL */
    Node *tensor; /* the stored tensor that it is to name, or NULL */
    EntryState state;
} Entry;

/* Looks an entry's link and tensor up, while the tree is still as the checkpoint has it. */
static int resolve(Restorer *r, Entry *entry, Map *claimed, Err *err)
{
    Node *folder, *tensor = NULL;
    const char *from = entry_text(entry->json, "from"), *path = entry_text(entry->json, "tensor");
    if (*path)
        TRY(tree_resolve(r->tree, path, &tensor, err));
    if (tensor && !tensor->tensor)
        return REFUSE(err, "'%s' is not a tensor", path);
    if (*from) {
        TRY(find_folder(r, from, false, &folder, err));
        TRY(show_emptied(r->tree, folder, path_name(from), err));
        Link *link = folder_find(folder, path_name(from));
        if (!link || !link->origin || map_get_by_address(claimed, link) ||
            !link->node->folder != !entry_flag(entry->json, "folder"))
            return FAIL(err, ENOENT, "the checkpoint no longer has '%s'", from);
        if (json_get(entry->json, "was"))
            TRY(check_unchanged(r, entry->json, link->node, err));
        if (tensor && link->origin->kind != ITEM_TENSOR)
            return REFUSE(err, "'%s' is not a tensor", from);
        map_put_by_address(&r->arena, claimed, link, link);
        entry->link = link;
    }
    entry->tensor = tensor ? node_hold(tensor) : NULL;
    return 0;
}

static int place_live(Restorer *r, const Entry *entry, Err *err)
{
    Tree *tree = r->tree;
    Link *link = entry->link;
    Node *folder;
    const char *name = path_name(entry->path);
    TRY(find_folder(r, entry->path, false, &folder, err));
    int rc = check_absent(tree, folder, name, err);
    TRY(rc == -EEXIST ? FAIL(err, EEXIST, "the checkpoint has something else in that place") : rc);
    if (link ? folder->area != link->node->area : role_of(folder) != AREA_PARAMS)
        return REFUSE(err, "it cannot be restored to that folder");
    if (!link) {
        if (!entry->tensor && !entry_flag(entry->json, "folder"))
            return REFUSE(err, "the manifest does not say what it is");
        return name_add(
            tree, folder, name,
            entry->tensor ? entry->tensor : node_create(tree, folder->kind, folder, name), err);
    }
    if (folder->names->state == NAME_SCRATCH)
        return REFUSE(err, "it cannot be restored to that folder");
    TRY(check_movable(tree, link, folder, name, err));
    if (entry->tensor && entry->tensor != link->node)
        TRY(check_retargetable(link, err));
    if (folder != link->folder || strcmp(name, link->name) != 0)
        TRY(link_move(tree, link, folder, name, err));
    if (entry->tensor)
        link_point(tree, link, entry->tensor);
    link_apply(tree, link, ON_REFILL);
    return 0;
}

/* A link that was moved before it was removed goes to that path if it can, so that a file made
 * there takes its place. It is removed either way. */
static int place_removed(Restorer *r, const Entry *entry, Err *err)
{
    Tree *tree = r->tree;
    Link *link = entry->link;
    Node *folder;
    const char *name = path_name(entry->path);
    if (link->node->folder)
        EACH_LINK (child, link->node)
            if (name_is_live(child->state))
                return FAIL(err, ENOTEMPTY, "it holds something that is not removed");
    if (entry_flag(entry->json, "displaced")) {
        if (!link->node->folder)
            link_apply(tree, link, ON_VACATE);
        return 0;
    }
    if (entry->tensor && check_retargetable(link, err) == 0)
        link_point(tree, link, entry->tensor);
    bool moves = strcmp(entry->path, entry_text(entry->json, "from")) != 0 &&
                 find_folder(r, entry->path, true, &folder, err) == 0 &&
                 folder->area == link->node->area && folder->names->state != NAME_SCRATCH &&
                 (folder != link->folder || strcmp(name, link->name) != 0) &&
                 check_movable(tree, link, folder, name, err) == 0;
    return moves ? link_move(tree, link, folder, name, err) : 0;
}

static int by_depth(const void *a, const void *b)
{
    const Entry *x = a, *y = b;
    return x->depth != y->depth ? (x->depth > y->depth) - (x->depth < y->depth)
                                : (x->index > y->index) - (x->index < y->index);
}

static Entry *read_entries(Restorer *r, size_t *n)
{
    Entry *entries = NEW_ARRAY(&r->arena, Entry, json_count(r->names));
    for (size_t i = *n = 0; i < json_count(r->names); i++) {
        Json *json = json_at(r->names, i);
        if (json_get(json, "same"))
            continue;
        Entry *entry = &entries[(*n)++];
        *entry = (Entry){.json = json, .path = entry_text(json, "path"), .index = i};
        for (const char *c = entry->path; *c; c++)
            entry->depth += *c == '/';
    }
    qsort(entries, *n, sizeof *entries, by_depth);
    return entries;
}

static void conclude(Restorer *r, Entry *entry, int rc, const Err *why)
{
    entry->state = entry_refused(r, entry->json, rc, why) ? ENTRY_REFUSED : ENTRY_PLACED;
}

static bool is_removal(const Entry *entry)
{
    return entry->link && entry_flag(entry->json, "removed");
}

/* A link that was refused goes back, and brings back the folder that it was in. */
static int put_back_refused(Restorer *r, Entry *entries, size_t n, Err *err)
{
    for (Entry *entry = entries; entry < entries + n; entry++) {
        if (entry->state == ENTRY_REFUSED && entry->link) {
            TRY(revert_name(r->tree, entry->link, err));
            entry->link = NULL;
        }
    }
    return 0;
}

int restore_names(Restorer *r, Err *err)
{
    Map claimed = {0};
    size_t n;
    Err why;
    Entry *entries = read_entries(r, &n), *end = entries + n;
    for (Entry *entry = entries; entry < end; entry++)
        if (entry_refused(r, entry->json, resolve(r, entry, &claimed, &why), &why))
            entry->state = ENTRY_REFUSED;
    /* From here to the end, the lock is held: the invariants do not hold in between. */
    for (Entry *entry = entries; entry < end; entry++)
        if (entry->link)
            link_apply(r->tree, entry->link, ON_REMOVE);
    for (Entry *entry = entries; entry < end; entry++)
        if (entry->state == ENTRY_UNPLACED && !is_removal(entry))
            conclude(r, entry, place_live(r, entry, &why), &why);
    int rc = put_back_refused(r, entries, n, err);
    for (Entry *entry = entries; rc == 0 && entry < end; entry++) {
        if (entry->state != ENTRY_UNPLACED)
            continue;
        conclude(r, entry,
                 name_is_gone(entry->link->state)
                     ? place_removed(r, entry, &why)
                     : FAIL(&why, ENOTEMPTY, "it holds something that is not removed"),
                 &why);
        if (entry->state == ENTRY_REFUSED)
            rc = revert_name(r->tree, entry->link, err);
    }
    for (Entry *entry = entries; entry < end; entry++)
        if (entry->tensor)
            node_release(r->tree, entry->tensor, 1);
    return rc;
}

static int add_further_name(Restorer *r, Json *entry, Err *err)
{
    const char *path = entry_text(entry, "path");
    Node *folder, *file;
    TRY(find_folder(r, path, false, &folder, err));
    TRY(tree_resolve(r->tree, entry_text(entry, "same"), &file, err));
    if (!node_is_plain(file) || role_of(file) != AREA_PARAMS || folder->area != file->area)
        return REFUSE(err, "it is not another name for a new file of params/");
    TRY(check_absent(r->tree, folder, path_name(path), err));
    Link *gone = folder_find_gone(folder, path_name(path), false);
    if (!gone)
        return name_add(r->tree, folder, path_name(path), file, err);
    link_point(r->tree, gone, file);
    link_apply(r->tree, gone, ON_REFILL);
    return 0;
}

void restore_further_names(Restorer *r)
{
    Err why;
    for (size_t i = 0; i < json_count(r->names); i++) {
        Json *entry = json_at(r->names, i);
        if (json_get(entry, "same"))
            entry_refused(r, entry, add_further_name(r, entry, &why), &why);
    }
}
