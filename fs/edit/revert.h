/* Dropping pending changes. */
#ifndef CKPTFS_FS_EDIT_REVERT_H
#define CKPTFS_FS_EDIT_REVERT_H

#include "fs/edit/editor.h"

/* Drops what is pending at and below a path from the root, which is empty for everything. */
int edit_revert(Editor *ed, const char *path, Err *err);
/* Drops the change of one name, and the changes that stand in the way of that. */
int revert_name(Tree *tree, Link *link, Err *err);

#endif
