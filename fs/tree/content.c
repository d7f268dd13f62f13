#include "fs/tree/content.h"

#include "fs/tree/change.h"

#include <stdlib.h>

void trash_add(Tree *tree, Stage *stage)
{
    if (!stage)
        return;
    stage->next = tree->trash;
    tree->trash = stage;
}

void trash_empty(Tree *tree)
{
    stage_free(tree->trash);
    tree->trash = NULL;
}

/* What was refused in a view must not be tried again once its tensor has had a later edit. */
static void outdate_views(Tree *tree, const Node *node)
{
    for (Node *view = node->views; view; view = view->next_view)
        if (view->content && view->content->change.refusal)
            content_advance(tree, view, ON_FAILED_WRITE);
}

void content_advance(Tree *tree, Node *node, ContentEvent event)
{
    Content *content = node->content;
    content->state = content_after(content->state, event);
    if (content->state == CONTENT_STORED) {
        change_remove(tree, &content->change);
        trash_add(tree, content->stage);
        free(content);
        node->content = NULL;
    } else if (event == ON_FLUSH) {
        tree->revision++;
    } else {
        change_renew(tree, &content->change);
        outdate_views(tree, node);
    }
}

int content_apply(Tree *tree, Node *node, ContentEvent event, Err *err)
{
    if (!node->content) {
        if (!(node->content = malloc(sizeof(Content))))
            return FAIL_MEMORY(err);
        *node->content =
            (Content){.change.subject = CHANGE_OF_CONTENT, .node = node, .state = CONTENT_STORED};
        change_add(tree, &node->content->change);
    }
    content_advance(tree, node, event);
    return 0;
}

void content_discard(Tree *tree, Node *node)
{
    if (node->content)
        content_advance(tree, node, ON_DISCARD);
}

int content_set_stage(Tree *tree, Node *node, Stage *stage, ContentEvent event, Err *err)
{
    int rc = stage ? content_apply(tree, node, event, err) : FAIL_MEMORY(err);
    trash_add(tree, rc < 0 ? stage : content_stage(node));
    if (rc == 0 && node->content)
        node->content->stage = stage;
    return rc;
}

Blob *node_bytes(const Node *node, BlobSpace *space)
{
    return content_stage(node) ? &content_stage(node)->blob
           : node->kind->bytes ? node->kind->bytes(node, space)
                               : NULL;
}

bool node_layout(const Node *node, Layout *out)
{
    const Content *content = node->content;
    *out = content && content->has_shape
               ? content->layout
               : layout_of(DT_NONE, node->tensor ? node->tensor->shape : (Shape){0});
    out->dtype = content && content->layout.dtype ? content->layout.dtype
                 : node->tensor                   ? node->tensor->dtype
                                                  : DT_NONE;
    return out->dtype && (node->tensor || (content && content->has_shape));
}

Blob *node_values(const Node *node, Layout *out)
{
    Blob *bytes = content_stage(node) ? &content_stage(node)->blob
                  : node->tensor      ? node->tensor->bytes
                                      : NULL;
    uint64_t size;
    Err ignored;
    if (node->content && bytes && node_layout(node, out) &&
        shape_bytes(layout_shape(out), out->dtype, &size, &ignored) == 0 && size == bytes->size)
        return bytes;
    if (!node->tensor)
        return NULL;
    *out = layout_of(node->tensor->dtype, node->tensor->shape);
    return node->tensor->bytes;
}
