/* Bringing saved edits back. */
#ifndef CKPTFS_FS_EDIT_RESTORE_H
#define CKPTFS_FS_EDIT_RESTORE_H

#include "fs/edit/editor.h"

/* Brings the newest folder of unsaved edits back as pending changes, and appends what it did to
 * `report`. Returns how many entries it refused. */
int edit_restore(Editor *ed, Buf *report, Err *err);
/* Says in the log that there is a folder of unsaved edits, if there is one. */
void edit_mention_unsaved(Editor *ed);

#endif
