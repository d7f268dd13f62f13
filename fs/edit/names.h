/* Making, removing and linking names. A node that these give has no reference for the caller. */
#ifndef CKPTFS_FS_EDIT_NAMES_H
#define CKPTFS_FS_EDIT_NAMES_H

#include "fs/edit/editor.h"

/* Makes an empty file. `mode` tells what was asked for, and only a regular file is made. */
int edit_mknod(Editor *ed, Node *folder, const char *name, mode_t mode, Node **out, Err *err);
/* Makes an empty file, and opens it as edit_open() does. */
int edit_create(Editor *ed, Node *folder, const char *name, Handle **out, Err *err);
int edit_mkdir(Editor *ed, Node *folder, const char *name, Node **out, Err *err);
int edit_unlink(Editor *ed, Node *folder, const char *name, Err *err);
int edit_rmdir(Editor *ed, Node *folder, const char *name, Err *err);
/* Where the format has no ties, `*out` is a copy. */
int edit_link(Editor *ed, Node *node, Node *folder, const char *name, Node **out, Err *err);

#endif
