/* The file of a history that says which steps it has, and which state of the checkpoint they lead
 * away from. docs/storage.md gives its bytes. All of this runs below an arena guard. */
#ifndef CKPTFS_HISTORY_PRESENT_H
#define CKPTFS_HISTORY_PRESENT_H

#include "core/base/map.h"
#include "core/history/coding.h"

/* A file as the last commit left it. It has no links if it is missing. */
typedef struct {
    const char *path;
    uint64_t size, mtime, ctime, links;
} FileMark;

typedef struct {
    uint64_t serial; /* drawn anew for each commit, and the number of the step that may follow */
    StepRef top[STACKS];
    VEC(FileMark) marks;
    Map marked;
} Present;

/* Fails with ENOENT if the checkpoint has no history. */
int present_read(Arena *arena, const HistoryFolder *place, Present *out, Err *err);
/* Fails with ESTALE if a file is no longer as it was marked. */
int mark_check(const FileMark *mark, Err *err);
int present_check(const Present *present, Err *err);
/* Adds a file to those that are marked. */
void present_add(Arena *arena, Present *present, const char *path);
/* Marks each file as it is now, draws a serial number, and writes the result durably. */
int present_write(Arena *arena, const HistoryFolder *place, Present *present, Err *err);
/* Leaves the checkpoint with no steps. */
void present_forget(Arena *arena, const HistoryFolder *place);

#endif
