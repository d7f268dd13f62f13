/* From the changes that are judged ready to a draft of the model. */
#include "fs/edit/internal.h"

static int draft_tensor_file(Drafter *d, Pending *p, Err *err)
{
    Node *node = p->node;
    Layout layout;
    node_layout(node, &layout);
    if (!layout_differs(node->tensor, &layout))
        return p->stage
                   ? draft_write(d->draft, node->tensor, &p->stage->blob, &p->stage->written, err)
                   : 0;
    Blob *bytes = p->stage       ? &p->stage->blob
                  : node->tensor ? node->tensor->bytes
                                 : blob_memory(d->draft->arena, str(""));
    p->drafted = draft_tensor(d->draft, node->tensor, layout.dtype, layout_shape(&layout), bytes);
    for (const Link *name = p->cast ? node->names : NULL; name; name = name->next_name)
        for (const Var *var = name->origin && !name->removed ? name->origin->var : NULL; var;
             var = var->twin)
            if (var->dtype.writable)
                draft_set_field(d->draft, &var->dtype, value_int(VALUE_DTYPE, layout.dtype));
    return 0;
}

int draft_files(Drafter *d, Err *err)
{
    for (Pending *p = d->ed->tree.pending; p; p = p->next) {
        const Node *node = p->node;
        if (p->verdict != READY)
            continue;
        int rc = node->area == AREA_PARAMS ? draft_tensor_file(d, p, err) : 0;
        if (rc == -EINVAL) {
            set_refusal(p, err->msg);
            d->blamed = true;
        }
        TRY(rc);
        if (node->field && node->area == AREA_PROGRAM)
            draft_set_field(d->draft, node->field, p->value);
        else if (node->field)
            draft_set_value(d->draft, draft_item(d->draft, node_name(node)->origin), p->value);
    }
    return 0;
}

static Item *draft_folder(Drafter *d, Node *folder)
{
    const Item *item = folder_item(&d->ed->tree, folder);
    Link *link = folder->names;
    if (item)
        return draft_item(d->draft, item);
    if (!link->drafted)
        link->drafted = draft_add(d->draft, draft_folder(d, link->folder), ITEM_FOLDER,
                                  link_key(d->draft->arena, link));
    return link->drafted;
}

static void draft_link(Drafter *d, Link *link)
{
    Node *node = link->node;
    Draft *draft = d->draft;
    if (link->origin && link_is_moved(link))
        draft_move(draft, draft_item(draft, link->origin), draft_folder(d, link->folder),
                   link_key(d->draft->arena, link));
    if (link_is_retargeted(link))
        draft_set_tensor(draft, draft_item(draft, link->origin), (Tensor *)node->tensor);
    if (link->home || link->verdict != READY)
        return;
    if (node->folder) {
        draft_folder(d, node);
        return;
    }
    link->drafted = draft_add(draft, draft_folder(d, link->folder),
                              node->area == AREA_META ? ITEM_VALUE : ITEM_TENSOR,
                              link_key(d->draft->arena, link));
    if (node->area == AREA_META)
        draft_set_value(draft, link->drafted, node->pending->value);
    else
        draft_set_tensor(draft, link->drafted,
                         node->tensor ? (Tensor *)node->tensor : node->pending->drafted);
}

/* A tensor that is leaving the model keeps its bytes for whoever still has it open or backed up. */
static int keep_if_wanted(Editor *ed, Node *node, Err *err)
{
    if (!node || !node->tensor || !(node->handles || has_scratch_name(node)))
        return 0;
    for (const Link *name = node->names; name; name = name->next_name)
        if (!name->scratch && !(name->removed && name->verdict == READY))
            return 0;
    return snapshot(ed, node, err);
}

int draft_links(Drafter *d, Err *err)
{
    Tree *tree = &d->ed->tree;
    for (Link *link = tree->changed; link; link = link->next_changed)
        draft_link(d, link);
    for (Link *link = tree->changed; link; link = link->next_changed) {
        if (link_is_retargeted(link))
            TRY(keep_if_wanted(d->ed, tree->bearer[link->origin->tensor->index], err));
        if (!link->removed || link->verdict != READY)
            continue;
        TRY(keep_if_wanted(d->ed, link->node, err));
        const Link *above = link->folder->names;
        bool with_folder =
            above->removed && above->verdict == READY && !(link->origin->flags & ITEM_FREE);
        bool only_a_view = outlives_removal(link);
        if (!with_folder && !only_a_view)
            draft_remove(d->draft, draft_item(d->draft, link->origin));
        /* Its link still has to go, which takes a new model. */
        if (only_a_view)
            draft_move(d->draft, draft_item(d->draft, link->origin),
                       draft_item(d->draft, link->origin->parent),
                       draft_item(d->draft, link->origin)->key);
    }
    return 0;
}
