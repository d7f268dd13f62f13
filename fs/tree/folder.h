/* Looking up names, and listing folders. */
#ifndef CKPTFS_FS_TREE_FOLDER_H
#define CKPTFS_FS_TREE_FOLDER_H

#include "fs/tree/tree.h"

enum { NAME_ROOM = 256 }; /* for any name, with its NUL */

int tree_lookup(Tree *tree, Node *folder, const char *name, Node **out, Err *err);
/* Takes a path from the root, with slashes. */
int tree_resolve(Tree *tree, const char *path, Node **out, Err *err);
/* Visits what follows `position`, which starts as 0. */
int tree_list(Tree *tree, Node *folder, uint64_t position, TreeVisitor visit, void *context,
              Err *err);

/* The operations of a folder that holds just its links, which other kinds of folder build on. */
int folder_lookup(Tree *tree, Node *folder, const char *name, Node **out, Err *err);
int folder_list(Tree *tree, Node *folder, uint64_t position, TreeVisitor visit, void *context,
                Err *err);

#endif
