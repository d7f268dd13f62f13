/* What a file holds now, and the events that change its state. */
#ifndef CKPTFS_FS_TREE_CONTENT_H
#define CKPTFS_FS_TREE_CONTENT_H

#include "fs/tree/tree.h"

static inline ContentState content_state(const Node *node)
{
    return node->content ? node->content->state : CONTENT_STORED;
}
static inline Stage *content_stage(const Node *node)
{
    return node->content ? node->content->stage : NULL;
}
static inline bool content_is_cast(const Node *node)
{
    return node->content && node->content->making == MADE_BY_CAST;
}

/* Applies an event, and makes or frees the node's Content as the new state demands. Only making one
 * can fail. */
int content_apply(Tree *tree, Node *node, ContentEvent event, Err *err);
/* Applies an event to a node that has a Content already, and so cannot fail. */
void content_advance(Tree *tree, Node *node, ContentEvent event);
/* Drops the node's Content if it has one. */
void content_discard(Tree *tree, Node *node);
/* Applies the event, and gives the node a stage in place of any that it has. It takes the stage
 * over even on failure, and NULL counts as a failed allocation. */
int content_set_stage(Tree *tree, Node *node, Stage *stage, ContentEvent event, Err *err);
/* Sets a stage aside for trash_empty(). */
void trash_add(Tree *tree, Stage *stage);
/* Frees the stages that were set aside. The caller that edits calls it without the lock. */
void trash_empty(Tree *tree);

/* The functions below need no lock in the caller that edits, and a shared one in any other. */

/* A file's bytes as they are now. NULL if it has lost them, or is printed and has no stage. */
Blob *node_bytes(const Node *node, BlobSpace *space);
/* A file's shape and dtype as they are now. False if it lacks either. */
bool node_layout(const Node *node, Layout *out);
/* The tensor as its views show it: the pending bytes if they fit its shape and dtype, and otherwise
 * the committed ones. NULL if it has neither. */
Blob *node_values(const Node *node, Layout *out);

#endif
