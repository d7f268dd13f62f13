#include "fs/edit/places.h"

#include "fs/edit/keys.h"
#include "fs/edit/rules.h"
#include "fs/edit/staging.h"
#include "fs/tree/content.h"
#include "fs/tree/folder.h"
#include "fs/tree/link.h"

int check_absent(Tree *tree, Node *folder, const char *name, Err *err)
{
    Node *found;
    TRY(check_writable(tree, folder, err));
    const Link *own = node_named(folder)->names;
    if (!own || !name_is_live(own->state))
        return FAIL(err, ENOENT, "the folder was removed");
    int rc = tree_lookup(tree, folder, name, &found, err);
    return rc == 0 ? FAIL(err, EEXIST, "the name is taken") : rc == -ENOENT ? 0 : rc;
}

int check_superseding(const Tree *tree, const Node *folder, const char *name, Err *err)
{
    const Node *both[] = {folder, folder_across(tree, folder)};
    for (size_t i = 0; i < 2 * COUNT(both); i++) {
        Link *gone = both[i / 2] ? folder_find_gone(both[i / 2], name, i % 2) : NULL;
        if (!gone || !name_is_gone(gone->state) || link_principal(tree, gone) != gone)
            continue;
        if (gone->state == NAME_PARKED || check_removable(tree, gone, err) < 0 || !gone->origin ||
            gone->origin->var)
            return FAIL(err, EPERM, "the name is not free until its pending removal is committed");
    }
    return 0;
}

int name_add(Tree *tree, Node *folder, const char *name, Node *node, Err *err)
{
    NameState state = name_is_scratch(folder, name) ? NAME_SCRATCH : NAME_NEW;
    return link_add(tree, folder, name, node, state) ? 0 : FAIL_MEMORY(err);
}

/* A file's parked names are kept only for as long as it has a scratch name. When the last one goes,
 * they get the event `for_parked`. */
static void drop_name(Tree *tree, Link *link, NameEvent for_parked)
{
    Node *node = node_hold(link->node);
    bool scratch = link->state == NAME_SCRATCH;
    link_drop(tree, link);
    for (Link *parked; scratch && !node_name_in(node, NAME_SCRATCH) &&
                       (parked = node_name_in(node, NAME_PARKED));)
        link_apply(tree, parked, for_parked);
    node_release(tree, node, 1);
}

void name_remove(Tree *tree, Link *link)
{
    if (name_has_place(link->state))
        link_apply(tree, link, ON_REMOVE);
    else
        drop_name(tree, link, ON_REMOVE);
}

void name_remove_all(Tree *tree, Link *link)
{
    if (link->node->folder)
        EACH_LINK (child, link->node)
            if (name_is_live(child->state))
                name_remove_all(tree, child);
    name_remove(tree, link);
}

void name_vacate(Tree *tree, Link *link)
{
    if (name_has_place(link->state))
        link_apply(tree, link, ON_VACATE);
    else
        drop_name(tree, link, ON_VACATE);
}

void name_park_removed(Tree *tree, const Node *folder, const char *name)
{
    Link *gone = folder->folder ? folder_find_gone(folder, name, false) : NULL;
    if (gone && name_is_gone(gone->state) && !folder_find(folder, name))
        link_apply(tree, gone, ON_PARK);
}

/* The heir keeps the shape and dtype that it was given, and takes the old file's where it has
 * none. */
static void inherit_layout(Content *heir, const Node *old, bool cast)
{
    Layout layout;
    bool has_shape = node_layout(old, &layout) || (old->content && old->content->has_shape);
    DType own = heir->layout.dtype;
    if (!heir->has_shape && has_shape) {
        heir->layout = layout;
        heir->has_shape = true;
    }
    heir->layout.dtype = own ? own : layout.dtype;
    if (!heir->type.type && old->content)
        heir->type = old->content->type;
    if (heir->making == MADE_AS_BACKUP)
        heir->making = MADE_BY_WRITING;
    if (!own && cast)
        heir->making = MADE_BY_CAST;
}

static void hand_over(Tree *tree, Node *old, Node *heir)
{
    heir->tensor = old->tensor;
    heir->field = old->field;
    old->tensor = NULL;
    old->field = NULL;
    if (heir->tensor)
        tree->node_of[heir->tensor->index] = heir;
    views_swap(old, heir);
    node_hold(old);
    for (Link *link = old->names, *next; link; link = next) {
        next = link->next_name;
        if (link->state != NAME_SCRATCH)
            link_point(tree, link, heir);
    }
    node_release(tree, old, 1);
}

int take_place(Tree *tree, Link *link, Node *file, Err *err)
{
    Node *old = link->node;
    /* A tensor that was renamed away from here has nothing to do with the new one. */
    bool lives_on = link->state == NAME_VACATED && role_of(old) == AREA_PARAMS;
    bool cast = !lives_on && content_is_cast(old);
    if (!lives_on)
        TRY(check_idle(tree, old, NULL, true, err));
    if (!lives_on && (old->handles || node_name_in(old, NAME_SCRATCH)))
        TRY(make_backup(tree, old, err));
    inherit_layout(file->content, old, cast);
    if (lives_on)
        link_point(tree, link, file);
    else
        hand_over(tree, old, file);
    content_advance(tree, file, ON_ADJUST);
    if (name_is_gone(link->state))
        link_apply(tree, link, ON_REFILL);
    return 0;
}

int adopt_file(Tree *tree, Node *folder, const char *name, Node *file, Err *err)
{
    Link *gone = folder_find_gone(folder, name, false);
    if (gone && name_is_gone(gone->state))
        return take_place(tree, gone, file, err);
    TRY(name_is_scratch(folder, name) ? 0 : check_key_free(tree, folder, name, NULL, err));
    TRY(check_superseding(tree, folder, name, err));
    return name_add(tree, folder, name, file, err);
}
