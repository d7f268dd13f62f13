#include "fs/edit/depend.h"

#include "fs/edit/rules.h"
#include "fs/tree/link.h"

/* The link of the folder that a link is in once the ready changes are committed. */
static Link *folder_after_commit(const Judgement *j, const Link *link)
{
    bool stays_home = name_has_place(link->state) && !name_is_ready(j, link);
    return (stays_home ? link_home(j->tree, link) : link->folder)->names;
}

/* Moves that are ready and moves that are held back may form a circle, so a walk up needs a bound.
 */
static size_t most_steps(const Judgement *j)
{
    return j->rulings.n + j->tree->store.model->items.n;
}

/* A new tensor or value, and a name for it, are committed together or not at all. The content's
 * ruling is the one that tells the user why not. */
static bool needs_content(Judgement *j, Ruling *ruling)
{
    const Link *link = ruling->link;
    if (!name_is_live(link->state) || !node_is_plain(link->node) ||
        is_ready(content_ruling(j, link->node)))
        return false;
    return hold_back(j, ruling, link->state == NAME_NEW ? IGNORED : WAITING,
                     "it waits for its new content");
}

static bool needs_name(Judgement *j, Ruling *ruling)
{
    if (!node_is_plain(ruling->file))
        return false;
    for (const Link *name = ruling->file->names; name; name = name->next_name)
        if (name_is_live(name->state) && name_is_ready(j, name))
            return false;
    return hold_back(j, ruling, IGNORED, NULL);
}

/* Whether the checkpoint will hold a copy of the tensor under this name, and not a tie. */
static bool becomes_copy(const Tree *tree, const Link *link)
{
    const Tensor *tensor = link->node->tensor;
    const Item *place = link->origin ? link->origin : folder_item(link->folder);
    return !format_has_ties(tree, tensor) ||
           (place && place->parent && place->part != tensor->storage->part);
}

/* A copy is made of the bytes that both names show, so it waits until those are committed. */
static bool needs_bytes_to_copy(Judgement *j, Ruling *ruling)
{
    const Link *link = ruling->link;
    const Node *file = link->node;
    if (!file->tensor || !file->content || is_ready(content_ruling(j, file)) ||
        !(link->state == NAME_NEW || (link->state == NAME_CHANGED && link_is_retargeted(link))))
        return false;
    for (const Link *other = file->names; other; other = other->next_name)
        if (other != link && name_is_real(other->state) && becomes_copy(j->tree, link))
            return hold_back(j, ruling, WAITING, "it waits for its new content");
    return false;
}

static Str place_key(const Judgement *j, const Item *folder, const char *name)
{
    return str(arena_printf(j->arena, "%u/%s", folder->index, name));
}

/* `kept` has the places that stay taken, as a move or removal there is held back. */
static bool needs_room(Judgement *j, Ruling *ruling, const Map *kept)
{
    const Link *link = ruling->link, *above = link->folder->names;
    if (!name_is_live(link->state))
        return false;
    if (above->state == NAME_NEW && !name_is_ready(j, above))
        return hold_back(j, ruling, WAITING, "it waits for its new folder");
    if (!kept->n)
        return false;
    if (above->origin && map_get(kept, place_key(j, above->origin, link->name)))
        return hold_back(j, ruling, WAITING,
                         "it waits for what had its name to be renamed or removed");
    for (size_t steps = most_steps(j); link->node->folder && above && steps--;
         above = folder_after_commit(j, above))
        if (above == link)
            return hold_back(j, ruling, WAITING, "it waits for a folder to be moved out of it");
    return false;
}

/* A name must not let go of a tensor that is on its way to another. */
static bool needs_other_names(Judgement *j, Ruling *ruling)
{
    const Link *link = ruling->link;
    const Item *origin = link->origin;
    if (!origin || origin->kind != ITEM_TENSOR ||
        !(name_is_gone(link->state) || link_is_retargeted(link)))
        return false;
    const Node *node = j->tree->node_of[origin->tensor->index];
    for (const Link *name = node ? node->names : NULL; name; name = name->next_name)
        if (name_is_real(name->state) && (!name->origin || link_is_retargeted(name)) &&
            !name_is_ready(j, name))
            return hold_back(j, ruling, WAITING, "it waits for its tensor's new name");
    return false;
}

/* A folder is removed whole or not at all. */
static bool needs_folder_removed(Judgement *j, Ruling *ruling)
{
    if (!name_is_gone(ruling->link->state))
        return false;
    for (Link *above = ruling->link->folder->names; above; above = above->folder->names) {
        const Link *both[] = {above, link_principal(j->tree, above)};
        for (size_t i = 0; i < COUNT(both); i++)
            if (name_is_gone(both[i]->state) && !name_is_ready(j, both[i]))
                return hold_back(j, ruling, WAITING,
                                 "it is removed with its folder, whose removal is pending");
    }
    return false;
}

/* Holds back the removal of a folder and of those that it will be in. */
static bool keep_folders(Judgement *j, Link *folder)
{
    bool held = false;
    for (size_t steps = most_steps(j); folder && steps--; folder = folder_after_commit(j, folder)) {
        const Link *both[] = {folder, link_principal(j->tree, folder)};
        for (size_t i = 0; i < COUNT(both); i++)
            if (name_is_gone(both[i]->state) && name_is_ready(j, both[i]))
                held = hold_back(j, name_ruling(j, both[i]), WAITING,
                                 "it is removed, but a change to something in it is pending");
    }
    return held;
}

/* A list stays a folder for as long as it holds a tensor or a dict. */
static bool stays_folder(const Tree *tree, const Node *list)
{
    EACH_LINK (child, list)
        if (link_principal(tree, child)->state == NAME_STORED &&
            child->origin->kind != ITEM_VALUE &&
            (!(child->origin->flags & ITEM_LIST) || stays_folder(tree, child->node)))
            return true;
    return false;
}

static bool is_below(const Item *item, const Item *folder)
{
    while (item && item != folder)
        item = item->parent;
    return item;
}

/* A list that loses its last tensor becomes a value, which has no room for a file that is no item.
 */
static bool keep_list(Judgement *j, const Link *stray, Map *seen)
{
    const Item *list = folder_item(stray->folder);
    bool held = false;
    if (!list || !(list->flags & ITEM_LIST) || map_get_by_address(seen, list))
        return false;
    map_put_by_address(j->arena, seen, list, list);
    const Node *across = folder_across(j->tree, stray->folder);
    if (stays_folder(j->tree, stray->folder) || (across && stays_folder(j->tree, across)))
        return false;
    EACH_RULING (ruling, j) {
        const Item *item = ruling->link ? ruling->link->origin : NULL;
        if (ruling->verdict == READY && item && item != list && (item->flags & ITEM_REMOVABLE) &&
            is_below(item, list))
            held = hold_back(j, ruling, WAITING,
                             "it is removed, but its list holds a file that a list cannot take");
    }
    return held;
}

bool hold_dependents(Judgement *j)
{
    bool held = false;
    Map kept = {0}, lists = {0};
    EACH_RULING (ruling, j) {
        const Link *link = ruling->link;
        if (link && !name_has_place(link->state))
            held |= keep_list(j, link, &lists);
        if (!link || !link->origin || ruling->verdict == READY)
            continue;
        /* A mirror that is removed frees no name. */
        if (link_principal(j->tree, ruling->link) == link)
            *map_slot(j->arena, &kept, place_key(j, link->origin->parent, link->origin->name)) = j;
        held |= keep_folders(j, link_home(j->tree, link)->names);
        held |= keep_folders(j, link->folder->names);
    }
    EACH_RULING (ruling, j) {
        if (ruling->verdict != READY)
            continue;
        held |= !ruling->link ? needs_name(j, ruling)
                              : needs_content(j, ruling) || needs_bytes_to_copy(j, ruling) ||
                                    needs_room(j, ruling, &kept) || needs_other_names(j, ruling) ||
                                    needs_folder_removed(j, ruling);
    }
    return held;
}
