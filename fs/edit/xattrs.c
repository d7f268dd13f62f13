/* Shapes and dtypes, through xattrs. */
#include "fs/edit/internal.h"

static bool is_informational(const char *name)
{
    static const char *const names[] = {"user.name", "user.structured_name", "user.kind",
                                        "user.lod",  "user.scale",           "user.zero_point"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static int describe(Editor *ed, Node *node, const Layout *layout, bool has_shape, Err *err)
{
    Pending *p = node_pend(&ed->tree, node);
    if (!p)
        return FAIL_MEMORY(err);
    p->layout = *layout;
    p->has_shape = has_shape;
    p->saved = false;
    set_refusal(p, NULL);
    node_changed(node);
    note_change(ed);
    return 0;
}

static int set_layout(Editor *ed, Node *node, bool shape, Str text, Err *err)
{
    Layout now, wanted;
    uint64_t size;
    bool complete = node_layout(node, &now),
         has_shape = shape || node->tensor || (node->pending && node->pending->has_shape);
    wanted = now;
    TRY(shape ? shape_parse(text, &wanted, err) : dtype_parse(text, &wanted.dtype, err));
    if (shape && shape_bytes(layout_shape(&wanted), DT_UINT8, &size, err) < 0)
        return -EINVAL;
    if (complete && wanted.dtype == now.dtype &&
        shape_eq(layout_shape(&wanted), layout_shape(&now)))
        return 0;
    if (wanted.dtype)
        TRY(check_layout(&ed->tree, node->tensor, &wanted, err));
    TRY(check_idle(ed, node, NULL, false, err));
    TRY(describe(ed, node, &wanted, has_shape, err));
    node->pending->cast &= shape;
    return 0;
}

static int cast_values(Editor *ed, Node *node, Str text, Err *err)
{
    ContentSpace space;
    Layout from, to;
    Cast cast;
    Blob *bytes = node_values(node, &from);
    if (!bytes || bytes != node_bytes(node, &space) ||
        (node->pending && node->pending->stage && stage_holes(node->pending->stage)))
        return REFUSE(err, "it must be a whole tensor before it can be cast");
    to = from;
    TRY(dtype_parse(text, &to.dtype, err));
    if (to.dtype == from.dtype)
        return 0;
    if (dtype_quantized(from.dtype))
        return REFUSE(err, "a quantized tensor cannot be cast");
    TRY(check_layout(&ed->tree, node->tensor, &to, err));
    TRY(check_idle(ed, node, NULL, true, err));
    TRY(cast_init(&cast, bytes, from.dtype, to.dtype, ROUND_AS_TORCH, err));
    Stage *stage = stage_new(NULL);
    int rc = stage ? stage_copy(stage, blob_whole(&cast.blob), 0, err) : FAIL_MEMORY(err);
    if (rc < 0) {
        stage_free(stage);
        return rc == -ERANGE ? -EINVAL : rc;
    }
    TRY(replace_stage(ed, node, stage, err));
    node->pending->cast = true;
    return describe(ed, node, &to, true, err);
}

int edit_setxattr(Editor *ed, Node *node, const char *name, Str value, Err *err)
{
    bool shape = strcmp(name, "user.shape") == 0, cast = strcmp(name, "user.cast") == 0;
    bool describes = shape || strcmp(name, "user.dtype") == 0;
    if (!describes && !cast && !is_informational(name))
        return FAIL(err, ENOTSUP, "a checkpoint cannot hold the xattr '%s'", name);
    TRY(check_writable(ed, node, err));
    if (node->area != AREA_PARAMS || node->folder)
        return cast ? REFUSE(err, "only the files of params/ can be cast") : 0;
    value.n -= value.n && value.at[value.n - 1] == '\0';
    return cast        ? cast_values(ed, node, value, err)
           : describes ? set_layout(ed, node, shape, value, err)
                       : 0;
}

int edit_removexattr(Editor *ed, Node *node, const char *name, Err *err)
{
    TRY(check_writable(ed, node, err));
    if (is_informational(name))
        return 0;
    if (strcmp(name, "user.shape") != 0 && strcmp(name, "user.dtype") != 0)
        return FAIL(err, ENODATA, "no such xattr");
    /* rsync -X removes what its source lacks, and a tensor cannot be without these. */
    return 0;
}
