/* Keeping the histories of all checkpoints within bounds. This runs below an arena guard. */
#ifndef CKPTFS_HISTORY_BUDGET_H
#define CKPTFS_HISTORY_BUDGET_H

#include "core/history/folder.h"

/* Fails with EFBIG if `size` bytes cannot be kept. `stored` of them are in the history already. */
int budget_check(const HistoryFolder *place, uint64_t size, uint64_t stored, Err *err);
/* The total size of the steps that emptied some checkpoint. Only age evicts such a step. */
uint64_t budget_reserved(Arena *arena, const HistoryFolder *place);
/* Removes the steps of any checkpoint that are too old, and then the oldest until the rest are
 * within the budget. It passes over a step whose file is locked, and those that this checkpoint
 * could redo. */
void budget_evict(Arena *arena, const HistoryFolder *place);

#endif
