/* Reading xattrs. A shared lock is enough for these. */
#ifndef CKPTFS_FS_TREE_XATTRS_H
#define CKPTFS_FS_TREE_XATTRS_H

#include "fs/tree/tree.h"

/* Appends the value, or fails with ENODATA. */
int tree_getxattr(const Node *node, const char *name, Buf *out, Err *err);
/* Appends the names, each with its NUL. */
void tree_listxattr(const Node *node, Buf *out);

#endif
