/* Turning what was written to a view's file into its tensor's bytes. */
#ifndef CKPTFS_FS_EDIT_IMPORT_H
#define CKPTFS_FS_EDIT_IMPORT_H

#include "fs/tree/tree.h"

/* Gives the file's values to the tensor that a name in a view's folder stands for, or makes that
 * tensor, and sets `*tensor`. They must agree with the program. On failure nothing has changed. */
int import_by_name(Tree *tree, Node *file, Node *folder, const char *name, Node **tensor, Err *err);
/* Makes an imported file the tensor's file in its view, and drops any name of its own. */
void become_view(Tree *tree, Node *file, Node *tensor);
/* Imports a file that was flushed, under the name that it has, and calls become_view(). Values that
 * disagree with the program are taken, and stay pending. A failure is kept as the file's refusal,
 * and is EAGAIN if some of the file is not written yet. */
int import_flushed(Tree *tree, Node *file, Node **tensor, Err *err);

/* Lets a tensor's file show again, if this name hides it. */
void unhide(Tree *tree, Node *folder, const char *name);

#endif
