/* Whether one file can take the place of another. These change nothing. */
#ifndef CKPTFS_FS_EDIT_REPLACE_H
#define CKPTFS_FS_EDIT_REPLACE_H

#include "fs/tree/tree.h"

/* Whether a file's pending bytes are valid as the content of the file that a link names. */
int check_as_content(const Tree *tree, const Node *file, const Link *link, Err *err);
/* Whether a link with a place in params/ can name this tensor in place of its own. */
int check_as_tensor(const Tree *tree, const Node *file, const Link *link, Err *err);

#endif
