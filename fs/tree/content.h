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

/* Makes or frees the node's Content as its new state demands. It can fail only where it makes one.
 */
int content_apply(Tree *tree, Node *node, ContentEvent event, Err *err);
/* The same for a node that has a Content. */
void content_advance(Tree *tree, Node *node, ContentEvent event);
/* Drops its Content if it has one. */
void content_discard(Tree *tree, Node *node);
/* Applies the event, and gives the node a stage in place of any that it has. It takes the stage
 * over even on failure, and NULL counts as a failed allocation. */
int content_set_stage(Tree *tree, Node *node, Stage *stage, ContentEvent event, Err *err);
/* Sets a stage aside, to be freed by the next function. That one is called without the lock, by the
 * one caller that edits. */
void trash_add(Tree *tree, Stage *stage);
void trash_empty(Tree *tree);

/* The rest need no lock if the caller is the one that edits, and otherwise only a shared one. */

/* A file's bytes as they are now. NULL if it has lost them, or is printed and has no stage. */
Blob *node_bytes(const Node *node, BlobSpace *space);
/* Its shape and dtype as they are now. False if it lacks either. */
bool node_layout(const Node *node, Layout *out);
/* The tensor as its views show it: as it is now if that is whole, else as committed. NULL if it is
 * neither. */
Blob *node_values(const Node *node, Layout *out);

#endif
