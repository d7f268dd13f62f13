#include "fs/tree/xattrs.h"

#include "fs/tree/content.h"

static const Item *item_of(const Node *node)
{
    for (const Link *link = node->tensor ? node->names : NULL; link; link = link->next_name)
        if (link->origin && name_is_live(link->state))
            return link->origin;
    return node->tensor ? node->tensor->item : NULL;
}

/* A value of the type that a small file has, or NULL if it has none to tell. */
static const Value *type_of(const Node *node)
{
    if (node->content && node->content->type.type)
        return &node->content->type;
    return node->field && node->field->typed ? &node->field->value : NULL;
}

int tree_getxattr(const Node *node, const char *name, Buf *out, Err *err)
{
    Layout layout;
    const Item *item = item_of(node);
    const Str *note =
        item && str_starts(str(name), "user.") ? item_note(item, name + strlen("user.")) : NULL;
    node_layout(node, &layout);
    if (strcmp(name, "user.shape") == 0 &&
        (node->tensor || (node->content && node->content->has_shape)))
        shape_print(out, layout_shape(&layout));
    else if (strcmp(name, "user.dtype") == 0 && layout.dtype)
        buf_puts(out, dtype_name(layout.dtype));
    else if (strcmp(name, "user.dtype") == 0 && type_of(node))
        value_print_type(out, type_of(node));
    else if (note)
        buf_str(out, *note);
    else if (strcmp(name, "user.name") == 0 && item && !(item->flags & ITEM_NAMELESS))
        buf_str(out, item->key);
    else
        return FAIL(err, ENODATA, "no such xattr");
    return out->failed ? FAIL_MEMORY(err) : 0;
}

void tree_listxattr(const Node *node, Buf *out)
{
    static const char *const usual[] = {"user.shape", "user.dtype", "user.name"};
    const Item *item = item_of(node);
    Buf value = {0};
    Err ignored;
    for (size_t i = 0; i < COUNT(usual); i++)
        if (tree_getxattr(node, usual[i], &value, &ignored) == 0)
            buf_add(out, usual[i], strlen(usual[i]) + 1);
    buf_free(&value);
    for (const Note *note = item ? item->notes : NULL; note; note = note->next)
        if (strcmp(note->name, "name") != 0)
            buf_printf(out, "user.%s%c", note->name, '\0');
}
