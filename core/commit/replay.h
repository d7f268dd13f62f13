/* Carrying out a journal: the second half of a commit, and all of recovery. */
#ifndef CKPTFS_REPLAY_H
#define CKPTFS_REPLAY_H

#include "core/commit/journal.h"

typedef enum {
    JOURNAL_VOID,    /* incomplete, or its patch never began: the checkpoint is the old one */
    JOURNAL_DUE,     /* the files are those that it was written for, anywhere between old and new */
    JOURNAL_FOREIGN, /* it was written for other files, and must never be applied to these */
} JournalState;

/* A file as it is once its journal is carried out. */
typedef struct {
    const char *path;
    Blob *content; /* NULL if it is removed */
    struct stat st;
} Outcome;

typedef struct {
    Journal *journal;
    JournalState state;
    VEC(Outcome) outcomes; /* of a journal that is due */
} Recovery;

/* Reads a journal that was left behind and compares it with the files. Changes nothing. */
int replay_examine(Arena *arena, const char *path, Recovery *out, Err *err);
/* Finishes, drops or sets aside the journal. Fails with EBUSY if its writer is still at work. */
int replay_recover(Arena *arena, const Io *io, const Recovery *recovery, Err *err);

/* replay_extend(), replay_retract() and replay_apply() allocate no arena memory, and repeating them
 * is harmless. */

/* Adds the bytes that files gain, which is where a disk may fill up. */
int replay_extend(const Io *io, const Journal *journal, Err *err);
/* Takes away what replay_extend() added, durably, if nothing else has been done. */
int replay_retract(const Io *io, const Journal *journal, Err *err);
/* After replay_extend(): brings the files to their new state, durably. */
int replay_apply(const Io *io, const Journal *journal, Err *err);
/* Removes the journal, durably. */
int replay_retire(const Io *io, const Journal *journal, Err *err);
/* Syncs each folder that holds one of the journal's files. */
int replay_sync_folders(const Io *io, const Journal *journal, Err *err);

#endif
