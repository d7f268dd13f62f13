#include "fs/edit/describe.h"

#include "core/format/registry.h"
#include "core/model/unpacking.h"
#include "core/num/cast.h"
#include "core/num/packed.h"
#include "fs/edit/field.h"
#include "fs/edit/rules.h"
#include "fs/edit/staging.h"
#include "fs/tree/content.h"
#include "fs/tree/node.h"
#include "fs/tree/xattrs.h"

#include <sys/xattr.h>

/* These xattrs are accepted whichever format they come from, so that `cp -a` works between two
 * mounts. */
static bool is_informational(const char *name)
{
    return str_starts(str(name), "user.") &&
           (strcmp(name, "user.name") == 0 || formats_have_note(name + strlen("user.")));
}

static bool has_xattr(const Node *node, const char *name)
{
    Buf value = {0};
    Err ignored;
    bool has = tree_getxattr(node, name, &value, &ignored) != -ENODATA;
    buf_free(&value);
    return has;
}

static int describe(Tree *tree, Node *node, bool is_shape, Str text, Err *err)
{
    Layout now, wanted;
    uint64_t size;
    bool complete = node_layout(node, &now),
         has_shape = is_shape || node->tensor || (node->content && node->content->has_shape);
    wanted = now;
    TRY(is_shape ? shape_parse(text, &wanted, err) : dtype_parse(text, &wanted.dtype, err));
    if (is_shape && shape_bytes(layout_shape(&wanted), DT_UINT8, &size, err) < 0)
        return -EINVAL;
    if (complete && wanted.dtype == now.dtype &&
        shape_eq(layout_shape(&wanted), layout_shape(&now)))
        return 0;
    if (wanted.dtype)
        TRY(check_layout(tree, node->tensor, &wanted, err));
    TRY(check_idle(tree, node, NULL, false, err));
    TRY(content_apply(tree, node, ON_ADJUST, err));
    node->content->layout = wanted;
    node->content->has_shape = has_shape;
    if (!is_shape && content_is_cast(node))
        node->content->making = MADE_BY_WRITING;
    node_changed(node);
    return 0;
}

/* The file's text stays, and is read as the new type from now on. */
static int retype(Tree *tree, Node *node, Str text, Err *err)
{
    Buf now = {0};
    Value type;
    bool same = tree_getxattr(node, "user.dtype", &now, err) == 0 && str_eq(text, buf_view(&now));
    buf_free(&now);
    if (same)
        return 0;
    TRY(value_parse_type(text, &type, err));
    TRY(check_field_type(tree, node, type, err));
    TRY(need_stage(tree, node, err));
    TRY(content_apply(tree, node, ON_ADJUST, err));
    node->content->type = type;
    return 0;
}

static int cast_values(Tree *tree, Node *node, Str text, Err *err)
{
    BlobSpace space;
    Layout from, to;
    Cast cast;
    Unpacked room;
    uint64_t size;
    Blob *bytes = node_values(node, &from);
    if (!bytes || bytes != node_bytes(node, &space) || content_state(node) == CONTENT_TORN ||
        (content_stage(node) && stage_holes(content_stage(node))))
        return REFUSE(err, "it must be a whole tensor before it can be cast");
    to = from;
    TRY(dtype_parse(text, &to.dtype, err));
    if (to.dtype == from.dtype)
        return 0;
    if (dtype_quantized(from.dtype))
        return REFUSE(err, "a quantized tensor cannot be cast");
    TRY(check_layout(tree, node->tensor, &to, err));
    TRY(check_idle(tree, node, NULL, true, err));
    if (tensor_check_values(node->tensor, from.dtype, err) < 0 ||
        (packings[to.dtype].elements && shape_bytes(layout_shape(&to), to.dtype, &size, err) < 0))
        return -EINVAL;
    bytes = unpack(&room, bytes, &from);
    TRY(cast_init(&cast, bytes, from.dtype, dtype_unpacked(to.dtype), ROUND_AS_TORCH, err));
    int rc = replace_values(tree, node, &cast.blob, to.dtype, err);
    if (rc < 0)
        return rc == -ERANGE ? -EINVAL : rc;
    set_layout(node, &to);
    if (node->content->making != MADE_AS_BACKUP)
        node->content->making = MADE_BY_CAST;
    return 0;
}

int edit_setxattr(Editor *ed, Node *node, const char *name, Str value, int flags, Err *err)
{
    bool is_shape = strcmp(name, "user.shape") == 0, is_cast = strcmp(name, "user.cast") == 0;
    bool describes = is_shape || strcmp(name, "user.dtype") == 0;
    if (!describes && !is_cast && !is_informational(name))
        return FAIL(err, ENOTSUP, "a checkpoint cannot hold the xattr '%s'", name);
    TRY(check_writable(&ed->tree, node, err));
    if ((flags & XATTR_CREATE) && has_xattr(node, name))
        return FAIL(err, EEXIST, "it has the xattr '%s' already", name);
    if ((flags & XATTR_REPLACE) && !has_xattr(node, name))
        return FAIL(err, ENODATA, "no such xattr");
    value.n -= value.n && value.at[value.n - 1] == '\0';
    if (describes && !is_shape && field_is_typed(&ed->tree, node))
        return retype(&ed->tree, node, value, err);
    if (role_of(node) != AREA_PARAMS || node->folder)
        return is_cast ? REFUSE(err, "only the files of params/ can be cast") : 0;
    return is_cast     ? cast_values(&ed->tree, node, value, err)
           : describes ? describe(&ed->tree, node, is_shape, value, err)
                       : 0;
}

/* rsync -X removes what its source lacks, and a tensor cannot be without a shape and a dtype. */
int edit_removexattr(Editor *ed, Node *node, const char *name, Err *err)
{
    TRY(check_writable(&ed->tree, node, err));
    bool known = is_informational(name) || strcmp(name, "user.shape") == 0 ||
                 strcmp(name, "user.dtype") == 0;
    return known ? 0 : FAIL(err, ENODATA, "no such xattr");
}
