/* Exchanging two names in one step, as renameat2(2) does with RENAME_EXCHANGE. */
#ifndef CKPTFS_FS_EDIT_EXCHANGE_H
#define CKPTFS_FS_EDIT_EXCHANGE_H

#include "fs/edit/editor.h"

/* Both links are live, and in one area that is not a view. */
int exchange(Editor *ed, Link *a, Link *b, Err *err);

#endif
