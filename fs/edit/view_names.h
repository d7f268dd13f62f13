/* Names in a view. Removing or renaming a tensor's file there only hides it for a moment, which is
 * all that an editor or tar needs in order to replace it. */
#ifndef CKPTFS_FS_EDIT_VIEW_NAMES_H
#define CKPTFS_FS_EDIT_VIEW_NAMES_H

#include "fs/edit/editor.h"

/* Gives 1 and the tensor's file, now empty, if the name hid one. Otherwise it gives 0. */
int view_make_again(Tree *tree, Node *folder, const char *name, Node **out, Err *err);
/* The name is one under which the view shows something of params/. */
int view_unlink(Tree *tree, Node *folder, const char *name, Err *err);
int view_rename(Editor *ed, Node *folder, const char *name, Node *to_folder, const char *to_name,
                Err *err);

#endif
