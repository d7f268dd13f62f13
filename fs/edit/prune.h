/* `ckptfs prune` in a mount. */
#ifndef CKPTFS_FS_EDIT_PRUNE_H
#define CKPTFS_FS_EDIT_PRUNE_H

#include "fs/edit/editor.h"

/* Removes the folder of each op and variable that no output needs, taking the pending changes as
 * made, and appends lines that say how much that is. It commits nothing. */
int edit_prune(Editor *ed, Buf *report, Err *err);

#endif
