/* Binding the tree to its first model, and to the new model after each commit. */
#ifndef CKPTFS_FS_TREE_BIND_H
#define CKPTFS_FS_TREE_BIND_H

#include "fs/tree/tree.h"

/* Adds a link for each of the model's items, to a tree that has only its top folders. */
int tree_bind(Tree *tree, Err *err);

/* A change of a name that has been committed. */
typedef struct {
    Link *link;
    const Item *added; /* for a new name, the draft's item */
} CommittedName;

/* Makes the tree follow a commit. Each link and node is bound to what its item has become, and
 * changes that were held back stay pending. The draft's items must have `landed` set. `draft` is
 * NULL if the model is still the same. If memory runs out, the tree is marked as broken. */
void tree_rebind(Tree *tree, const Draft *draft, const CommittedName *names, size_t n);

/* Makes sure that an item, and each folder above it, has a link in params/ or in meta/. */
int tree_show_item(Tree *tree, AreaRole role, const Item *item, Err *err);
/* The node for one of the model's tensors, made if there is none. NULL if memory runs out. */
Node *tree_tensor_node(Tree *tree, const Tensor *tensor);

#endif
