/* Renaming, which is also how most tools replace a file. */
#ifndef CKPTFS_FS_EDIT_RENAME_H
#define CKPTFS_FS_EDIT_RENAME_H

#include "fs/edit/editor.h"

/* `flags` are those of renameat2(2). A rename over a file is committed at once, and if that commit
 * fails, the error comes back and the rename stays pending. */
int edit_rename(Editor *ed, Node *folder, const char *name, Node *to_folder, const char *to_name,
                unsigned flags, Err *err);

#endif
