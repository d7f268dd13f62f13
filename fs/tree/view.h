/* The kinds of node that views are made of. A view's folder shows a folder of params/, and may hold
 * files of its own beside that. Each view is a file view_NAME.c, which defines one Area. */
#ifndef CKPTFS_FS_TREE_VIEW_H
#define CKPTFS_FS_TREE_VIEW_H

#include "fs/tree/folder.h"

/* For a view that has `bytes` and `import`. */
extern const NodeKind view_folder, view_file;
/* For a view that has `print`. */
extern const NodeKind summary_folder, summary_file;
/* Takes the place of summary_file in a view that has `size` too. */
extern const NodeKind sized_summary_file;

/* The node that shows `subject` in a view, made if there is none. NULL if memory runs out. */
Node *view_of(Tree *tree, Node *subject, const Area *area);
/* Gives the name in params/ of the tensor that a name in a view's folder stands for. Returns false
 * if the name lacks the view's suffix. */
bool view_stem(const Node *folder, const char *name, char stem[NAME_ROOM]);
/* The link in params/ that shows under this name in a view's folder unless it is hidden, or NULL.
 */
Link *view_find(const Node *folder, const char *name);

#endif
