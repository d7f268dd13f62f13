/* Names in a view. Removing or renaming a tensor's file there only hides it for a moment, which is
 * all that an editor or tar needs in order to replace it. */
#ifndef CKPTFS_FS_EDIT_VIEW_NAMES_H
#define CKPTFS_FS_EDIT_VIEW_NAMES_H

#include "fs/edit/editor.h"

/* If the name hid a tensor's file, this empties that file, sets `*out` to it and returns 1.
 * Otherwise it returns 0. */
int view_make_again(Tree *tree, Node *folder, const char *name, Node **out, Err *err);
/* Hides a tensor's file. The name must be one under which the view shows something of params/. */
int view_unlink(Tree *tree, Node *folder, const char *name, Err *err);
int view_rename(Editor *ed, Node *folder, const char *name, Node *to_folder, const char *to_name,
                Err *err);

#endif
