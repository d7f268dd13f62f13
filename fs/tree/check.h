/* The tree's invariants, which hold between any two operations. docs/architecture.md lists them. */
#ifndef CKPTFS_FS_TREE_CHECK_H
#define CKPTFS_FS_TREE_CHECK_H

#include "fs/tree/tree.h"

/* Looks at the whole tree. If an invariant does not hold, it says which, and where, and aborts. A
 * mount calls it after each edit if it is built with CKPTFS_CHECKED. */
void tree_check(const Tree *tree);

#endif
