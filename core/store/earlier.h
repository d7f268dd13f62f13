/* From what a user names to a history, and to the earlier states that it holds. All of this runs
 * below an arena guard, and writes nothing. */
#ifndef CKPTFS_EARLIER_H
#define CKPTFS_EARLIER_H

#include "core/format/disk.h"
#include "core/history/folder.h"

/* Takes "CKPT@N" apart. False if the text is not of that form. */
bool earlier_parse(Arena *arena, const char *text, const char **path, size_t *steps);
/* Finds the history of the checkpoint that `path` names. `program` may be NULL. */
int earlier_find(Arena *arena, const char *path, const char *program, const HistoryOptions *options,
                 HistoryFolder *out, Err *err);
/* Makes the disk show the files of the checkpoint at `path` as they were `steps` steps ago. */
int earlier_lay(Disk *disk, const char *path, const char *program, const HistoryOptions *options,
                size_t steps, Err *err);

#endif
