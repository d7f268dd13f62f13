/* The numbered folders that hold what is neither in a checkpoint nor in its history: edits that a
 * mount could not commit, and old files that were too large to keep. These functions run below an
 * arena guard. */
#ifndef CKPTFS_HISTORY_UNSAVED_H
#define CKPTFS_HISTORY_UNSAVED_H

#include "core/history/folder.h"

/* A folder of edits is finished once it has this file. */
#define MANIFEST "manifest.json"

typedef enum {
    UNSAVED_BESIDE,     /* beside the checkpoint */
    UNSAVED_ELSEWHERE,  /* with the pending bytes, for when another place takes no more */
    UNSAVED_IN_HISTORY, /* for what `ckptfs edit` did not commit */
    UNSAVED_PLACES
} UnsavedPlace;

/* In the functions below, `main` is the checkpoint's path as its model has it. */

/* The newest finished folder of edits in any of the first `places` places, or NULL. */
const char *unsaved_newest(Arena *arena, const HistoryFolder *history, const char *main,
                           UnsavedPlace places);
/* Makes a folder that is newer than all others. */
int unsaved_make(Arena *arena, const HistoryFolder *history, const char *main, UnsavedPlace place,
                 const char **out, Err *err);

#endif
