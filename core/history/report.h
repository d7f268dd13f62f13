/* A history as text for people and for programs. All of this runs below an arena guard. */
#ifndef CKPTFS_HISTORY_REPORT_H
#define CKPTFS_HISTORY_REPORT_H

#include "core/history/history.h"

/* Appends a line for each step that can be undone, or a JSON array of them. It fails as past_list()
 * does, and has then appended nothing. */
int report_steps(Arena *arena, const HistoryFolder *place, bool json, Buf *out, Err *err);
/* Appends a line that says what an undo or a redo has done. */
void report_travel(Arena *arena, const Intent *intent, Buf *out);

#endif
