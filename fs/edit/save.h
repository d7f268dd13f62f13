/* Keeping what could not be committed, when a mount ends. */
#ifndef CKPTFS_FS_EDIT_SAVE_H
#define CKPTFS_FS_EDIT_SAVE_H

#include "core/history/unsaved.h"
#include "fs/edit/editor.h"

/* Keeps what is pending, and backups of tensors, in a new folder of unsaved edits, in `place` or
 * failing that in UNSAVED_ELSEWHERE. It appends where that is, and what it dropped, to `report`. It
 * gives 1 if there was anything to keep. On failure it leaves no such folder. */
int edit_save(Editor *ed, UnsavedPlace place, Buf *report, Err *err);

#endif
