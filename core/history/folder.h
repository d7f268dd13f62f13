/* Where the history of a checkpoint is kept. A function that takes an arena runs below its guard.
 */
#ifndef CKPTFS_HISTORY_FOLDER_H
#define CKPTFS_HISTORY_FOLDER_H

#include "core/commit/io.h"

#include <glob.h>
#include <sys/stat.h>

/* Zeroed for the defaults. */
typedef struct {
    const char *root;       /* the folder of all histories, if it is not the environment's */
    const uint64_t *budget; /* in bytes */
    bool off;
} HistoryOptions;

typedef struct {
    const Io *io;
    const char *main;          /* the real path of the checkpoint's main file or folder */
    const char *base;          /* the folder above `main`, to which the files' paths are relative */
    const char *root, *folder; /* both NULL if no history is kept */
    bool off;                  /* the user has turned the history off */
    const uint64_t *budget;    /* NULL for the default */
} HistoryFolder;

/* Only works out the paths, and makes nothing on disk. */
HistoryFolder history_folder_of(Arena *arena, const Io *io, const char *main,
                                const HistoryOptions *options);
bool history_folder_exists(const HistoryFolder *place);
/* Makes the folder if it is missing. Fails unless it can be written, and is this user's alone. */
int history_folder_make(Arena *arena, const HistoryFolder *place, Err *err);
const char *history_step_path(Arena *arena, const HistoryFolder *place, uint64_t id);
bool history_is_expired(const struct stat *st);

/* Removes the checkpoint's steps. */
void history_remove_steps(Arena *arena, const HistoryFolder *place);

/* The paths that match a pattern below a folder, whose own name is no pattern. */
const glob_t *folder_glob(Arena *arena, const char *folder, const char *pattern);
/* Anyone may have made something under a name that can be guessed. */
bool folder_is_private(const char *folder);
/* Removes a folder with all that is in it. */
void folder_remove(const char *folder);

#endif
