/* Building and freeing a tree. Neither needs the lock. */
#ifndef CKPTFS_FS_TREE_BUILD_H
#define CKPTFS_FS_TREE_BUILD_H

#include "fs/tree/tree.h"

/* Builds the tree over `tree->store`, which is open. All other fields but `owner` must be zero. */
int tree_build(Tree *tree, Err *err);
/* Frees every node and handle, and closes the store. */
void tree_free(Tree *tree);

#endif
