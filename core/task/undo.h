/* Undo and redo for a checkpoint that is not mounted. Below an arena guard. */
#ifndef CKPTFS_TASK_UNDO_H
#define CKPTFS_TASK_UNDO_H

#include "core/store/store.h"

/* Each step is a commit, for which it appends a line to `report`. It refuses before the first
 * as history_check_travel() does. A signal takes effect between two steps. */
int undo_unmounted(Arena *arena, const char *path, const StoreOptions *options, Travel travel,
                   Buf *report, Err *err);

#endif
