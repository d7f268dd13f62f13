/* Keeping what could not be committed, when a mount ends. */
#ifndef CKPTFS_FS_EDIT_SAVE_H
#define CKPTFS_FS_EDIT_SAVE_H

#include "fs/edit/editor.h"

/* Keeps what is pending, and backups of tensors, in a new folder of unsaved edits. It appends where
 * that is, and what it dropped, to `report`. On failure it leaves no such folder. */
int edit_save(Editor *ed, Buf *report, Err *err);

#endif
