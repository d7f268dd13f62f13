/* Shapes, dtypes and casts, which are set through xattrs. */
#ifndef CKPTFS_FS_EDIT_DESCRIBE_H
#define CKPTFS_FS_EDIT_DESCRIBE_H

#include "fs/edit/editor.h"

/* `flags` are those of setxattr(2). */
int edit_setxattr(Editor *ed, Node *node, const char *name, Str value, int flags, Err *err);
int edit_removexattr(Editor *ed, Node *node, const char *name, Err *err);

#endif
