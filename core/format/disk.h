/* The files that a checkpoint is loaded from, as they are or as they will be: an unfinished commit
 * shows as finished, and a planned one can be laid over them. Nothing here writes. All paths are
 * as path_absolute() gives them, and may be the addresses of a server's files. */
#ifndef CKPTFS_DISK_H
#define CKPTFS_DISK_H

#include "core/base/map.h"
#include "core/commit/replay.h"
#include "core/remote/remote.h"

typedef struct {
    const char *path;
    Recovery recovery;
    int rc; /* why it could not be examined */
    Err err;
} FoundJournal;

typedef struct Disk {
    Arena *arena;
    const struct Format *const *formats; /* what a file may be; the list ends with NULL */
    bool planned;                        /* journals are not looked for */
    const char *alone;                   /* if this is set, no other file is seen */
    Map folders;                         /* what each folder holds, by its path */
    Map outcome_at;
    Map memos;
    VEC(Outcome *) outcomes;
    VEC(FoundJournal *) journals;
    VEC(Remote *) remotes;
} Disk;

Disk *disk_new(Arena *arena);
/* Gives the path for what a user has typed. If that is an address, the files at and around it can
 * be found from now on. */
int disk_reach(Disk *disk, const char *typed, const char **path, Err *err);
/* A server that fails makes a file seem missing. So whoever has asked about files passes the result
 * of the work through this, which gives the server's failure if there was one. */
int disk_check(Disk *disk, int rc, Err *err);
/* From now on the file reads as `outcome` says. */
void disk_lay(Disk *disk, Outcome outcome);

/* The source closes with `arena`. */
int disk_open(Disk *disk, Arena *arena, const char *path, Source **out, Err *err);
/* Like disk_open(), but opens a local file with `open`. */
int disk_open_as(Disk *disk, Arena *arena, const char *path,
                 int (*open)(Arena *, const char *, Source **, Err *), Source **out, Err *err);
bool disk_has_file(Disk *disk, const char *path);
bool disk_has_folder(Disk *disk, const char *path);
/* The names in a folder, sorted, without hidden ones and those of a commit's own files. */
StrVec disk_list(Disk *disk, const char *folder);
/* A server may not list a folder, which then seems empty. This fails for such a folder. */
int disk_check_listed(Disk *disk, const char *folder, Err *err);
/* Like disk_list(), but for a folder that cannot be listed it gives the guesses that are files
 * there. `guesses` ends with NULL. */
StrVec disk_list_or_guess(Disk *disk, const char *folder, const char *const *guesses);
/* Says that these files are to be opened next, and with `heads` that their first bytes are to be
 * read. A server is then asked for all of them at once. */
void disk_prepare(Disk *disk, const char *folder, StrVec names, bool heads);
/* The path of the file in `folder` with this name in any letter case, or NULL. */
const char *disk_find(Disk *disk, const char *folder, const char *name);
/* What `learn` gives for a path, worked out only once. A folder may have thousands of files, and
 * the probe of each asks the same things about it. */
void *disk_memo(Disk *disk, const char *path, void *(*learn)(Disk *disk, const char *path));

#endif
