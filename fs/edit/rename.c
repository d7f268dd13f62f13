/* Renaming, which is also how most tools replace a file. */
#include "fs/edit/internal.h"

typedef struct {
    Editor *ed;
    Link *from;
    Node *folder; /* where it goes */
    const char *name;
    Link *over; /* what has that name, removed or not; or NULL */
} Rename;

/* The name that a tensor left for a scratch name, or NULL. */
static Link *parked_name(const Node *node)
{
    Link *name = node->names;
    while (name && !name->parked)
        name = name->next_name;
    return name;
}

/* The source's name goes, and with it its place in the model if it had one. */
static void vacate(Rename *r)
{
    Link *left = r->from->home ? r->from : r->from->scratch ? parked_name(r->from->node) : NULL;
    if (left != r->from)
        discard_link(r->ed, r->from);
    if (left && left != r->over) {
        mark_removed(r->ed, left);
        left->parked = false;
        left->due = true;
    }
}

static int move(Rename *r, Link *link, Err *err)
{
    if (r->over && r->over->home)
        TRY(displace(r->ed, r->over, err));
    else if (r->over)
        discard_link(r->ed, r->over);
    TRY(link_move(&r->ed->tree, link, r->folder, r->name, err));
    link_note_change(&r->ed->tree, link);
    note_change(r->ed);
    return 0;
}

static int check_move(const Rename *r, const Link *link, Err *err)
{
    const Node *node = link->node;
    bool home_again =
        link->origin && r->folder == link->home && strcmp(r->name, link->origin->name) == 0;
    if (home_again || (!link->home && node_is_plain(node)))
        return 0;
    if (link->home)
        TRY(check_free(link->origin, err));
    if (node->area == AREA_META && link->origin && (link->origin->flags & ITEM_PARAMS))
        return FAIL(err, EPERM, "it holds tensors too, so it is renamed in params/");
    unsigned what = node->folder              ? ITEM_NESTS
                    : node->area == AREA_META ? ITEM_STRINGS | ITEM_NESTS
                                              : ITEM_OPEN;
    return check_name(&r->ed->tree, r->folder, r->name, what, link->origin, err);
}

static int rename_folder(Rename *r, Err *err)
{
    if (r->from->scratch != name_is_scratch(r->folder, r->name))
        return FAIL(err, r->from->scratch ? EXDEV : EPERM,
                    "a folder cannot change between a scratch name and a real one");
    for (const Link *above = r->folder->names; above; above = above->folder->names)
        if (above == r->from)
            return REFUSE(err, "a folder cannot be moved into itself");
    if (!r->from->scratch)
        TRY(check_move(r, r->from, err));
    if (r->over && !r->over->removed) {
        if (r->over->home)
            TRY(check_free(r->over->origin, err));
        TRY(edit_rmdir(r->ed, r->folder, r->name, err));
        r->over = folder_find(r->folder, r->name);
    }
    return move(r, r->from, err);
}

/* The tensor stays in the model under its old name, until something takes its place there. */
static int park(Rename *r, Err *err)
{
    if (r->over)
        discard_link(r->ed, r->over);
    Link *link = link_add(&r->ed->tree, r->folder, r->name, r->from->node);
    if (!link)
        return FAIL_MEMORY(err);
    link->scratch = r->from->parked = true;
    link_note_change(&r->ed->tree, link);
    mark_removed(r->ed, r->from);
    return 0;
}

static int rename_to_free_name(Rename *r, Err *err)
{
    bool scratch = !(r->over && r->over->home) && name_is_scratch(r->folder, r->name);
    Link *from = r->from, *parked = from->scratch ? parked_name(from->node) : NULL;
    bool home_again =
        from->origin && r->folder == from->home && strcmp(r->name, from->origin->name) == 0;
    if (scratch && from->home && !home_again)
        return park(r, err);
    if (!scratch && parked) {
        TRY(check_move(r, parked, err));
        TRY(move(r, parked, err));
        revive(r->ed, parked);
        discard_link(r->ed, from);
        return 0;
    }
    if (!scratch)
        TRY(check_move(r, from, err));
    TRY(move(r, from, err));
    from->scratch = scratch && !from->home;
    return 0;
}

static int check_heir(const Rename *r, Err *err)
{
    Tree *tree = &r->ed->tree;
    const Node *heir = r->from->node, *old = r->over->node;
    const Pending *p = heir->pending;
    Layout layout, own;
    if (!p || !p->stage)
        return FAIL(err, ESTALE, "it has no content any more");
    if (p->torn)
        return REFUSE(err, "a write to it failed");
    if (old->field)
        return check_field(old->field, p->stage, err) < 0 ? -EINVAL : 0;
    node_layout(old, &layout);
    node_layout(heir, &own);
    DType dtype = own.dtype ? own.dtype : layout.dtype;
    layout = p->has_shape ? own : layout;
    layout.dtype = dtype;
    TRY(check_size(old->tensor, &layout, p->stage->blob.size, err));
    TRY(check_layout(tree, old->tensor, &layout, err));
    return check_agreement(tree, r->over->origin, &layout,
                           !own.dtype && old->pending && old->pending->cast, err);
}

/* A plain file becomes what it is renamed over. */
static int replace_content(Rename *r, Err *err)
{
    Node *heir = r->from->node;
    TRY(check_writable(r->ed, r->over->node, err));
    TRY(check_idle(r->ed, r->over->node, NULL, true, err));
    TRY(check_heir(r, err));
    TRY(succeed(r->ed, r->over->node, heir, err));
    revive(r->ed, r->over);
    discard_link(r->ed, r->from);
    return settle_file(r->ed, heir, err);
}

/* A value cannot bring its type along, so it is its text that moves. */
static int replace_value(Rename *r, Err *err)
{
    Editor *ed = r->ed;
    Node *target = r->over->node;
    Stage *text, *copy = stage_new(NULL);
    int rc = copy ? check_writable(ed, target, err) : FAIL_MEMORY(err);
    if (rc == 0)
        rc = need_stage(ed, r->from->node, &text, err);
    if (rc == 0)
        rc = stage_copy(copy, blob_whole(&text->blob), 0, err);
    if (rc == 0 && check_field(target->field, copy, err) < 0)
        rc = -EINVAL;
    if (rc < 0) {
        stage_free(copy);
        return rc;
    }
    TRY(replace_stage(ed, target, copy, err));
    node_changed(target);
    revive(ed, r->over);
    vacate(r);
    return settle_file(ed, target, err);
}

/* The name keeps its place, and names the other tensor from now on. */
static int replace_tensor(Rename *r, Err *err)
{
    Tree *tree = &r->ed->tree;
    Node *node = r->from->node;
    Layout layout;
    ContentSpace space;
    node_layout(node, &layout);
    if (!(r->over->origin->flags & ITEM_FREE) || !(r->over->origin->parent->flags & ITEM_OPEN))
        return FAIL(
            err, EPERM,
            "the checkpoint cannot put another tensor in this place; copy the bytes instead");
    if (r->from->home)
        TRY(check_free(r->from->origin, err));
    TRY(check_size(node->tensor, &layout, node_bytes(node, &space)->size, err));
    layout = layout_of(node->tensor->dtype, node->tensor->shape);
    TRY(check_agreement(tree, r->over->origin, &layout, false, err));
    link_point(tree, r->over, node);
    link_note_change(tree, r->over);
    revive(r->ed, r->over);
    vacate(r);
    return settle_names(r->ed, err);
}

static int rename_file(Rename *r, Err *err)
{
    Node *node = r->from->node;
    Layout layout;
    if (r->over && r->over->node->folder && !r->over->removed)
        return FAIL(err, EISDIR, "a folder has that name");
    if (r->over && r->over->node == node) {
        if (r->over->removed) {
            revive(r->ed, r->over);
            vacate(r);
        }
        return 0;
    }
    bool over_file = r->over && !r->over->node->folder && !r->over->scratch;
    if (over_file && node_is_plain(node) && (r->over->home || node_layout(r->over->node, &layout)))
        return replace_content(r, err);
    if (over_file && r->over->home)
        return node->field ? replace_value(r, err) : replace_tensor(r, err);
    return rename_to_free_name(r, err);
}

int edit_rename(Editor *ed, Node *folder, const char *name, Node *to_folder, const char *to_name,
                Err *err)
{
    Rename r = {.ed = ed, .folder = to_folder, .name = to_name};
    Node *existing;
    TRY(find_live(ed, folder, name, &r.from, err));
    TRY(check_writable(ed, to_folder, err));
    if (folder->area != to_folder->area)
        return FAIL(err, EXDEV, "it must be copied to get there");
    int rc = tree_lookup(&ed->tree, to_folder, to_name, &existing, err);
    TRY(rc == -ENOENT ? 0 : rc);
    if (area_is_view(folder->area))
        return view_rename(ed, folder, name, to_folder, to_name, err);
    if (folder->area == AREA_PROGRAM)
        TRY(r.from->node->folder ? check_free(NULL, err) : check_writable(ed, r.from->node, err));
    r.over = folder_find(to_folder, to_name);
    if (r.over == r.from)
        return 0;
    return r.from->node->folder ? rename_folder(&r, err) : rename_file(&r, err);
}
