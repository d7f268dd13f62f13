#include "fs/edit/staging.h"

#include "core/model/strides.h"
#include "core/num/packed.h"
#include "fs/tree/change.h"
#include "fs/tree/content.h"
#include "fs/tree/node.h"

int check_idle(const Tree *tree, const Node *node, const Handle *handle, bool truncating, Err *err)
{
    const Handle *truncator = node->content ? node->content->truncator : NULL;
    if (truncating && truncator && truncator != handle)
        return FAIL(err, EBUSY, "another program is replacing it");
    if (!node->tensor || !node->tensor->storage->shared || node->content)
        return 0;
    EACH_CHANGE (change, tree) {
        const Node *other = change_content(change) ? change_content(change)->node : NULL;
        if (other && other->tensor && node_name(other) && !content_is_cast(other) &&
            tensors_overlap(other->tensor, node->tensor))
            return FAIL(err, EBUSY, "it shares its storage with '%s', which is pending",
                        node_name(other)->name);
    }
    return 0;
}

/* Called without the lock. On failure the stage is freed, and `*out` is NULL. */
static int keep_or_free(Stage **out, int rc)
{
    if (rc < 0) {
        stage_free(*out);
        *out = NULL;
    }
    return rc;
}

static int stage_of_bytes(Blob *bytes, Stage **out, Err *err)
{
    if (!(*out = stage_new(NULL)))
        return FAIL_MEMORY(err);
    return keep_or_free(out, bytes ? stage_copy(*out, blob_whole(bytes), 0, err) : 0);
}

/* A stage for a file that has none. That of a tensor reads from the checkpoint. */
static int stage_of_file(const Node *node, Stage **out, Err *err)
{
    BlobSpace space;
    Buf text = {0};
    if (node->tensor)
        return (*out = stage_new(node->tensor->bytes)) ? 0 : FAIL_MEMORY(err);
    TRY(stage_of_bytes(node_bytes(node, &space), out, err));
    if (node->field)
        value_print(&text, &node->field->value);
    int rc = text.failed ? FAIL_MEMORY(err) : stage_write(*out, text.at, text.n, 0, err);
    buf_free(&text);
    return keep_or_free(out, rc);
}

int need_stage(Tree *tree, Node *node, Err *err)
{
    Stage *stage;
    if (content_stage(node))
        return 0;
    TRY(UNLOCKED(tree, stage_of_file(node, &stage, err)));
    return content_set_stage(tree, node, stage, ON_ADJUST, err);
}

static int stage_of_values(Blob *values, DType dtype, Stage **out, Err *err)
{
    bool packs = packings[dtype].values;
    TRY(stage_of_bytes(packs ? NULL : values, out, err));
    return packs ? keep_or_free(out, pack(dtype, values, NULL, *out, err)) : 0;
}

int replace_values(Tree *tree, Node *node, Blob *values, DType dtype, Err *err)
{
    Stage *stage;
    TRY(UNLOCKED(tree, stage_of_values(values, dtype, &stage, err)));
    node_changed(node);
    return content_set_stage(tree, node, stage, ON_REPLACE, err);
}

int replace_bytes(Tree *tree, Node *node, Blob *bytes, Err *err)
{
    return replace_values(tree, node, bytes, DT_UINT8, err);
}

void set_layout(Node *node, const Layout *layout)
{
    node->content->layout = *layout;
    node->content->has_shape = true;
}

int backup_begin(Node *node, Stage **fresh, Err *err)
{
    Stage *stage = content_stage(node);
    *fresh = NULL;
    if (!stage) {
        TRY(stage_of_file(node, fresh, err));
        stage = *fresh;
    }
    return keep_or_free(fresh, stage_put_unwritten(stage, (Range){0, stage->base_len}, err));
}

int backup_end(Tree *tree, Node *node, Stage *fresh, Err *err)
{
    Layout layout;
    if (fresh)
        TRY(content_set_stage(tree, node, fresh, ON_ADJUST, err));
    Stage *stage = content_stage(node);
    TRY(stage_mark(stage, (Range){0, stage->base_len}, err));
    stage->base = NULL;
    stage->base_len = 0;
    if (node_layout(node, &layout))
        set_layout(node, &layout);
    if (node->tensor || node->subject)
        node->content->making = MADE_AS_BACKUP;
    return 0;
}

int make_backup(Tree *tree, Node *node, Err *err)
{
    Stage *fresh;
    TRY(UNLOCKED(tree, backup_begin(node, &fresh, err)));
    return backup_end(tree, node, fresh, err);
}

int fill_holes(Tree *tree, Node *node, Err *err)
{
    Stage *stage = content_stage(node);
    Range past_base = {stage->base_len, stage->blob.size};
    if (!stage_holes(stage))
        return 0;
    TRY(UNLOCKED(tree, stage_put_unwritten(stage, past_base, err)));
    tree->revision++;
    return stage_mark(stage, past_base, err);
}
