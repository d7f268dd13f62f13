/* Making, removing and linking names. A name that the model has is only marked as removed, so
 * that a file made under it soon after is the same tensor again. */
#include "fs/edit/internal.h"

void revive(Editor *ed, Link *link)
{
    link->removed = link->parked = link->due = false;
    note_change(ed);
}

void mark_removed(Editor *ed, Link *link)
{
    link->removed = true;
    link_note_change(&ed->tree, link);
    note_change(ed);
}

void discard_link(Editor *ed, Link *link)
{
    Node *node = node_hold(link->node);
    link_drop(&ed->tree, link);
    /* With its scratch name gone, a tensor that was renamed to one is simply removed. */
    for (Link *name = has_scratch_name(node) ? NULL : node->names; name; name = name->next_name)
        name->parked = false;
    if (!node->names && !node->handles)
        node_settle(&ed->tree, node);
    node_release(&ed->tree, node, 1);
    note_change(ed);
}

int displace(Editor *ed, Link *removed, Err *err)
{
    if (removed->parked || !removed->origin || removed->origin->var ||
        check_free(removed->origin, err) < 0)
        return FAIL(err, EPERM, "the removal of what had this name cannot be committed");
    removed->due = true;
    link_unname(removed);
    return 0;
}

static int add_name(Editor *ed, Node *folder, const char *name, Node *node, Err *err)
{
    Link *link = link_add(&ed->tree, folder, name, node);
    if (!link)
        return FAIL_MEMORY(err);
    link->scratch = name_is_scratch(folder, name);
    link_note_change(&ed->tree, link);
    note_change(ed);
    return 0;
}

int adopt_file(Editor *ed, Node *folder, const char *name, Node *node, Err *err)
{
    Link *removed = folder_find(folder, name);
    if (removed && !removed->node->folder) {
        TRY(check_idle(ed, removed->node, NULL, true, err));
        TRY(succeed(ed, removed->node, node, err));
        revive(ed, removed);
        return 0;
    }
    if (removed)
        TRY(displace(ed, removed, err));
    return add_name(ed, folder, name, node, err);
}

static int check_absent(Editor *ed, Node *folder, const char *name, Err *err)
{
    Node *found;
    TRY(check_writable(ed, folder, err));
    const Link *own = node_owner(folder)->names;
    if (!own || own->removed)
        return FAIL(err, ENOENT, "the folder was removed");
    int rc = tree_lookup(&ed->tree, folder, name, &found, err);
    ed->tree.salt += ed->tree.salt == 0;
    return rc == 0 ? FAIL(err, EEXIST, "the name is taken") : rc == -ENOENT ? 0 : rc;
}

int edit_create(Editor *ed, Node *folder, const char *name, Handle **out, Err *err)
{
    Tree *tree = &ed->tree;
    TRY(check_absent(ed, folder, name, err));
    TRY(store_check_tensor(&tree->store, NULL, err));
    const Link *removed = folder_find(folder, name);
    if (removed && !removed->node->folder)
        TRY(check_writable(ed, removed->node, err));
    Node *node = area_is_view(folder->area) ? view_restore(ed, folder, name) : NULL;
    bool fresh = !node;
    if (fresh && !(node = node_new(tree, NODE_FILE, folder->area, folder->ino, name)))
        return FAIL_MEMORY(err);
    node_hold(node);
    int rc = fresh ? replace_stage(ed, node, stage_new(NULL), err) : 0;
    if (rc == 0)
        rc = edit_open(ed, node, true, out, err);
    if (rc == 0 && fresh && (rc = adopt_file(ed, folder, name, node, err)) < 0)
        edit_release(ed, *out);
    node_release(tree, node, 1);
    return rc;
}

int edit_mkdir(Editor *ed, Node *folder, const char *name, Node **out, Err *err)
{
    TRY(check_absent(ed, folder, name, err));
    if (folder->area == AREA_NPY && folder->subject) {
        TRY(edit_mkdir(ed, folder->subject, name, out, err));
        return (*out = view_of(&ed->tree, *out, AREA_NPY)) ? 0 : FAIL_MEMORY(err);
    }
    Link *removed = folder_find(folder, name);
    if (removed && removed->node->folder) {
        revive(ed, removed);
        *out = removed->node;
        return 0;
    }
    if (folder->area != AREA_PARAMS)
        return FAIL(err, EPERM, "folders can be made only in params/");
    if (!name_is_scratch(folder, name))
        TRY(check_name(&ed->tree, folder, name, ITEM_NESTS, NULL, err));
    if (removed)
        TRY(displace(ed, removed, err));
    return add_name(ed, folder, name,
                    *out = node_new(&ed->tree, NODE_FOLDER, AREA_PARAMS, folder->ino, name), err);
}

int find_live(Editor *ed, Node *folder, const char *name, Link **out, Err *err)
{
    Node *node;
    TRY(check_writable(ed, folder, err));
    TRY(tree_lookup(&ed->tree, folder, name, &node, err));
    *out = folder_find(folder, name);
    return 0;
}

int edit_unlink(Editor *ed, Node *folder, const char *name, Err *err)
{
    Link *link;
    TRY(find_live(ed, folder, name, &link, err));
    if (!link)
        return view_unlink(ed, folder, name, err);
    if (link->node->folder)
        return FAIL(err, EISDIR, "it is a folder");
    if (folder->area == AREA_PROGRAM)
        TRY(check_writable(ed, link->node, err));
    if (link->home)
        mark_removed(ed, link);
    else
        discard_link(ed, link);
    return 0;
}

int edit_rmdir(Editor *ed, Node *folder, const char *name, Err *err)
{
    Link *link;
    bool holds_removed = false;
    TRY(find_live(ed, folder, name, &link, err));
    if (!link || folder->area > AREA_META)
        return FAIL(err, EPERM, "only the folders of params/ and meta/ can be removed");
    if (!link->node->folder)
        return FAIL(err, ENOTDIR, "it is not a folder");
    EACH_LINK (child, link->node) {
        if (!child->removed)
            return FAIL(err, ENOTEMPTY, "the folder is not empty");
        holds_removed = true;
    }
    if (link->home) {
        mark_removed(ed, link);
        return 0;
    }
    /* What was moved into a new folder and removed there is removed where it came from. */
    if (holds_removed) {
        EACH_LINK (child, link->node) {
            Link *occupant = folder_find(child->home, child->origin->name);
            if (occupant)
                link_unname(occupant);
            int rc = link_move(&ed->tree, child, child->home, child->origin->name, err);
            if (occupant) {
                child->due = true;
                link_unname(child);
                TRY(link_move(&ed->tree, occupant, occupant->folder, occupant->name, err));
            }
            TRY(rc);
        }
    }
    discard_link(ed, link);
    return 0;
}

static int copy_file(Editor *ed, Node *node, Node *copy, Err *err)
{
    ContentSpace space;
    Layout layout;
    Stage *stage;
    Blob *bytes = node_bytes(node, &space);
    TRY(need_stage(ed, copy, &stage, err));
    if (node_layout(node, &layout)) {
        copy->pending->layout = layout;
        copy->pending->has_shape = true;
    }
    return bytes ? stage_copy(stage, blob_whole(bytes), 0, err) : 0;
}

int edit_link(Editor *ed, Node *node, Node *folder, const char *name, Node **out, Err *err)
{
    Tree *tree = &ed->tree;
    TRY(check_absent(ed, folder, name, err));
    if (node->area != AREA_PARAMS || folder->area != AREA_PARAMS || node->folder)
        return FAIL(err, EPERM, "only the files of params/ can be linked");
    Link *removed = folder_find(folder, name);
    bool scratch = !removed && name_is_scratch(folder, name),
         refills = removed && !removed->node->folder;
    if (!scratch && !refills)
        TRY(check_name(tree, folder, name, ITEM_OPEN, NULL, err));
    *out = node;
    if (refills &&
        (removed->node == node || (node->tensor && format_has_ties(tree, node->tensor)))) {
        link_point(tree, removed, node);
        revive(ed, removed);
        return 0;
    }
    if (scratch || (!refills && format_has_ties(tree, node->tensor)))
        return adopt_file(ed, folder, name, node, err);
    if (!(*out = node_new(tree, NODE_FILE, AREA_PARAMS, folder->ino, name)))
        return FAIL_MEMORY(err);
    int rc = copy_file(ed, node, node_hold(*out), err);
    if (rc == 0)
        rc = adopt_file(ed, folder, name, *out, err);
    node_release(tree, *out, 1);
    return rc;
}
