/* The life of a node, and what it is called. */
#ifndef CKPTFS_FS_TREE_NODE_H
#define CKPTFS_FS_TREE_NODE_H

#include "fs/tree/tree.h"

/* Makes a node, with no references, for something that the checkpoint has. NULL if memory runs
 * out. */
Node *node_new(Tree *tree, const NodeKind *kind, const Area *area, uint64_t parent_ino,
               const char *name);
/* As node_new(), for something that a user makes in a folder. */
Node *node_create(Tree *tree, const NodeKind *kind, const Node *folder, const char *name);
static inline Node *node_hold(Node *node)
{
    node->refs++;
    return node;
}
/* Only the caller that edits may release a node's last reference. */
void node_release(Tree *tree, Node *node, uint64_t refs);
/* Notes that the node's content has changed, other than through its own page cache. */
void node_changed(Node *node);

/* The node that shows `subject` in a view, or NULL if none has been made. */
Node *node_view(const Node *subject, const Area *area);
/* A subject holds a reference to each of its views, and has at most one in an area. */
void view_attach(Node *view, Node *subject);
void view_detach(Tree *tree, Node *view);
void views_swap(Node *a, Node *b);

/* The node's first name that is in this state, or NULL. */
Link *node_name_in(const Node *node, NameState state);
/* The node's first name that is live and not scratch, or NULL. */
Link *node_name(const Node *node);
/* Appends the node's path from the root. */
void node_path(Buf *out, const Node *node);
/* Appends the link's path from the root. */
void link_path(Buf *out, const Link *link);

static inline AreaRole role_of(const Node *node)
{
    return node->area->role;
}
/* The node whose names this node goes by: its subject if it is in a view, else itself. */
static inline const Node *node_named(const Node *node)
{
    return node->subject ? node->subject : node;
}
static inline bool node_is_plain(const Node *node)
{
    return node->kind == node->area->files && !node->tensor && !node->field && !node->subject;
}

#endif
