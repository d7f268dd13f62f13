#include "fs/edit/rules.h"

#include "core/base/path.h"
#include "core/base/text.h"
#include "fs/edit/keys.h"
#include "fs/tree/file.h"
#include "fs/tree/link.h"
#include "fs/tree/program.h"

#include <inttypes.h>

/* If the whole checkpoint has a reason to refuse, this gives that reason in place of `usual`. */
static int refuse(const Tree *tree, int code, const char *usual, Err *err)
{
    const char *reason = tree->store.model->why_fixed;
    return reason
               ? FAIL(err, code, "nothing but the values of tensors can change here, as %s", reason)
               : FAIL(err, code, "%s", usual);
}

int check_writable(const Tree *tree, const Node *node, Err *err)
{
    if (!tree->store.writable)
        return FAIL(err, EROFS, "the mount is read-only");
    TRY(tree_check_usable(tree, err));
    if (tree_is_writable(tree, node))
        return 0;
    if (tensor_why_read_only(node_named(node)->tensor))
        return FAIL(err, EACCES, "%s", tensor_why_read_only(node_named(node)->tensor));
    return role_of(node) == AREA_META ? refuse(tree, EACCES, "it cannot be changed", err)
                                      : FAIL(err, EACCES, "it cannot be changed");
}

bool name_is_scratch(const Node *folder, const char *name)
{
    const View *view = folder->area->view;
    bool adds_nothing = view && !(*view->suffix && str_ends_nocase(str(name), view->suffix));
    return adds_nothing || (folder->names && folder->names->state == NAME_SCRATCH) ||
           name[0] == '.' || path_is_backup(str(name));
}

static const Part *part_of(const Tree *tree, const Tensor *tensor)
{
    const Model *model = tree->store.model;
    return tensor ? tensor->storage->part : model->parts.at[model->parts.n - 1];
}

/* The format is asked only about whole keys of params/. The name of a prefix, or a name inside one,
 * is not a whole key. */
static int check_spelling(const Tree *tree, const char *name, bool whole, Err *err)
{
    const Part *part = part_of(tree, NULL);
    Buf key = {0};
    int rc = 0;
    if (!name_decode(&key, str(name)))
        rc = REFUSE(err,
                    "a name has at most %d bytes, and must percent-encode %% (as %%25), / and "
                    "control bytes",
                    LONGEST_NAME);
    else if (!utf8_valid(buf_view(&key)))
        rc = REFUSE(err, "a name must be UTF-8");
    else if (whole && part->format->takes_key)
        rc = part->format->takes_key(part, buf_view(&key), err);
    buf_free(&key);
    return rc;
}

/* The item of the dict that a folder shows, or is a prefix in. NULL for a new dict. */
static const Item *dict_of(const Tree *tree, const Node *folder)
{
    while (link_is_prefix(tree, folder->names))
        folder = folder->names->folder;
    return folder_item(folder);
}

int check_name(const Tree *tree, const Node *folder, const char *name, unsigned what,
               const Item *moved, Err *err)
{
    const Item *item = folder_item(folder), *dict = dict_of(tree, folder);
    bool in_params = role_of(folder) == AREA_PARAMS, prefix = what == ITEM_PREFIX;
    unsigned takes = dict ? dict->flags : in_params ? ITEM_OPEN | ITEM_NESTS : 0;
    if (!(moved && moved->parent == item) && !(takes & (prefix ? ITEM_OPEN : what)))
        return refuse(tree, EPERM,
                      what == ITEM_NESTS || prefix
                          ? "the checkpoint cannot take a new folder in this folder"
                      : in_params ? "the checkpoint cannot take a new tensor in this folder"
                                  : "the checkpoint cannot take a new value in this folder",
                      err);
    if (!moved || strcmp(name, moved->name) != 0)
        TRY(check_spelling(tree, name, in_params && !prefix && !link_is_prefix(tree, folder->names),
                           err));
    /* A tensor and a value in one folder are keys of one dict. */
    const Link *other = folder_find_across(tree, folder, name);
    if (other && other->origin && other->origin != moved)
        return FAIL(err, EEXIST, "%s/ has that name already", other->node->area->name);
    return 0;
}

static int refuse_fixed(const Tree *tree, const Item *item, Err *err)
{
    if (item && (item->flags & ITEM_NAMELESS))
        return FAIL(err, EPERM,
                    "with no program, a record is known only by its position, so it cannot be "
                    "renamed or removed");
    if (item && (item->flags & ITEM_ABOUT))
        return refuse(tree, EPERM, "the format needs it, so it cannot be renamed or removed", err);
    if (item && (item->flags & ITEM_REMOVABLE))
        return FAIL(err, EPERM, "it is part of a list, so it cannot be renamed");
    return refuse(tree, EPERM,
                  "it is part of a program, a module, a tuple or a shared object, so it cannot be "
                  "renamed, or removed without its folder",
                  err);
}

bool link_is_mirror(const Tree *tree, Link *link)
{
    return link_principal(tree, link) != link ||
           (link->origin && (link->origin->flags & ITEM_STRINGS));
}

bool is_stored_name(const Tree *tree, const Link *link, const Node *folder, const char *name)
{
    return name_has_place(link->state) && folder == link_home(tree, link) &&
           strcmp(name, link_stored_name(link)) == 0;
}

/* A clash with a name in another block is left for the commit to find. */
static int check_member_move(const Tree *tree, const Link *link, const Node *folder,
                             const char *name, Err *err)
{
    const Var *var = link_var(link);
    if (!var)
        return FAIL(err, EPERM,
                    "an op is named for its place and its type, so it cannot be renamed");
    if (folder != link->folder)
        return FAIL(err, EPERM,
                    "a variable cannot leave its block's vars/; if you meant to rename it, that "
                    "name is taken");
    if (var->item && !(var->item->flags & ITEM_FREE))
        return refuse_fixed(tree, var->item, err);
    if (var->stored && !var->item)
        return FAIL(err, EPERM, "its tensor is not shown, so it cannot be renamed");
    if (strcmp(name, "%") == 0 || strstr(name, "%00"))
        return REFUSE(err, "a variable's name cannot be empty or hold a NUL byte");
    return check_spelling(tree, name, var->stored, err);
}

int check_movable(const Tree *tree, const Link *link, const Node *folder, const char *name,
                  Err *err)
{
    const Item *origin = link->origin;
    for (const Link *above = folder->names; above; above = above->folder->names)
        if (above == link)
            return REFUSE(err, "a folder cannot be moved into itself");
    if (!name_has_place(link->state) || is_stored_name(tree, link, folder, name))
        return 0;
    if (link_of_member((Link *)link) == link)
        return check_member_move(tree, link, folder, name, err);
    if (!origin || !(origin->flags & ITEM_FREE))
        return refuse_fixed(tree, origin, err);
    if (tree->link_of[AREA_PARAMS][origin->index] && role_of(link->node) == AREA_META)
        return FAIL(err, EPERM, "it holds tensors too, so it must be renamed in params/");
    return 0;
}

int check_move(const Tree *tree, const Link *link, const Node *folder, const char *name, Err *err)
{
    const Node *node = link->node;
    TRY(check_movable(tree, link, folder, name, err));
    if (link->origin
            ? is_stored_name(tree, link, folder, name)
            : node_is_plain(node) || node->field || node->part || name_is_scratch(folder, name))
        return 0;
    unsigned what = link_is_prefix(tree, link)   ? ITEM_PREFIX
                    : node->folder               ? ITEM_NESTS
                    : role_of(node) == AREA_META ? ITEM_STRINGS | ITEM_VALUES | ITEM_NESTS
                                                 : ITEM_OPEN;
    return check_name(tree, folder, name, what, link->origin, err);
}

int check_removable(const Tree *tree, const Link *link, Err *err)
{
    const Item *item = link->origin;
    if (link_of_member((Link *)link) == link)
        return 0;
    return item && (item->flags & (ITEM_FREE | ITEM_REMOVABLE)) ? 0 : refuse_fixed(tree, item, err);
}

int check_retargetable(const Link *link, Err *err)
{
    const Item *item = link->origin;
    if ((item->flags & ITEM_FREE) && (item->parent->flags & ITEM_OPEN))
        return 0;
    return FAIL(err, EPERM,
                "the checkpoint cannot put another tensor in this place; copy the bytes instead");
}

Str link_key(Arena *arena, const Link *link)
{
    Buf key = {.arena = arena};
    if (link->origin && strcmp(link->name, link->origin->name) == 0)
        return link->origin->key;
    name_decode(&key, str(link->name));
    return buf_view(&key);
}

Str link_whole_key(Arena *arena, const Tree *tree, const Link *link)
{
    Buf key = {.arena = arena};
    if (link_is_prefix(tree, link->folder->names)) {
        buf_str(&key, link_whole_key(arena, tree, link->folder->names));
        buf_byte(&key, '.');
    }
    buf_str(&key, link_key(arena, link));
    return buf_view(&key);
}

bool format_has_ties(const Tree *tree, const Tensor *tensor)
{
    return part_of(tree, tensor)->format->ties && !(tensor && (tensor->flags & TENSOR_UNTIED));
}

bool layout_differs(const Tensor *tensor, const Layout *layout)
{
    return !tensor || tensor->dtype != layout->dtype ||
           !shape_eq(tensor->shape, layout_shape(layout));
}

int check_layout(const Tree *tree, const Tensor *old, const Layout *layout, Err *err)
{
    if (!layout_differs(old, layout))
        return 0;
    const Format *format = part_of(tree, old)->format;
    if (old && ((old->flags & TENSOR_RIGID) || !format->holds))
        return refuse(tree, EINVAL,
                      "the checkpoint cannot change the shape or dtype of this tensor", err);
    return format->holds ? format->holds(old, layout->dtype, layout_shape(layout), err)
                         : REFUSE(err, "the checkpoint has no file that can take a new tensor");
}

int check_size(const Tensor *old, const Layout *layout, uint64_t size, Err *err)
{
    uint64_t wanted = old ? old->bytes->size : 0;
    if (layout_differs(old, layout) &&
        shape_bytes(layout_shape(layout), layout->dtype, &wanted, err) < 0)
        return -EINVAL;
    if (size == wanted)
        return 0;
    return REFUSE(err, "it has %" PRIu64 " bytes, and %s wants %" PRIu64, size,
                  layout_text(layout->dtype, layout_shape(layout)).at, wanted);
}
