/* Undo and redo for a checkpoint that is not mounted. Below an arena guard. */
#ifndef CKPTFS_TASK_UNDO_H
#define CKPTFS_TASK_UNDO_H

#include "core/store/store.h"

/* How far to go along a history. */
typedef struct {
    Stack stack;
    size_t steps;
    bool force; /* see Intent */
} Travel;

/* Each step is a commit, for which it appends a line to `report`. It refuses with EINVAL, and
 * before the first, if there are too few. */
int undo_unmounted(Arena *arena, const char *path, const StoreOptions *options, Travel travel,
                   Buf *report, Err *err);

#endif
