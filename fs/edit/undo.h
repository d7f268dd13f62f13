/* Undo, redo and the history of a checkpoint that is mounted. */
#ifndef CKPTFS_FS_EDIT_UNDO_H
#define CKPTFS_FS_EDIT_UNDO_H

#include "core/task/undo.h"
#include "fs/edit/editor.h"

/* Undoes or redoes steps, and appends a line to `report` for each. It first commits what only
 * awaits its quiet second, and refuses if anything is then pending. */
int edit_undo(Editor *ed, Travel travel, Buf *report, Err *err);
/* Appends what report_steps() does. */
int edit_history(Editor *ed, bool json, Buf *out, Err *err);

#endif
