/* The kinds of node that views are made of. A view's folder shows a folder of params/, and may hold
 * files of its own beside that. Each view is a file view_NAME.c, which defines one Area. */
#ifndef CKPTFS_FS_TREE_VIEW_H
#define CKPTFS_FS_TREE_VIEW_H

#include "fs/tree/folder.h"

/* The first two are for a view that has `bytes` and `import`, and the others for one that has
 * `print`, and for the last `size` too. */
extern const NodeKind view_folder, view_file, summary_folder, summary_file, sized_summary_file;

/* The node that shows `subject` in a view, made if there is none. NULL if memory runs out. */
Node *view_of(Tree *tree, Node *subject, const Area *area);
/* Gives the name in params/ of the tensor that a name in a view's folder stands for. Returns false
 * if the name lacks the view's suffix. */
bool view_stem(const Node *folder, const char *name, char stem[NAME_ROOM]);
/* The link in params/ that shows under this name in a view's folder unless it is hidden, or NULL.
 */
Link *view_find(const Node *folder, const char *name);

#endif
