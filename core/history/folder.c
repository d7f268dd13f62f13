#include "core/history/folder.h"

#include "core/base/path.h"

#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

enum { LONGEST_KEPT = 30 * 24 * 3600 };

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *default_root(Arena *arena)
{
    const char *own = variable("CKPTFS_HISTORY"), *state = variable("XDG_STATE_HOME"),
               *home = variable("HOME");
    return own                        ? own
           : state && state[0] == '/' ? path_join(arena, state, "ckptfs")
           : home                     ? path_join(arena, home, ".local/state/ckptfs")
                                      : NULL;
}

HistoryFolder history_folder_of(Arena *arena, const Io *io, const char *main,
                                const HistoryOptions *options)
{
    HistoryFolder place = {.io = io, .main = path_real(arena, main), .off = options->off};
    const char *root = options->off ? NULL : options->root ? options->root : default_root(arena);
    place.base = path_folder(arena, place.main);
    if (options->budget)
        place.budget = arena_copy(arena, options->budget, sizeof *options->budget);
    if (root) {
        place.root = path_real(arena, root);
        place.folder = arena_printf(arena, "%s/%016" PRIx64 ".history", place.root,
                                    (uint64_t)XXH3_64bits(place.main, strlen(place.main)));
    }
    return place;
}

bool folder_is_private(const char *folder)
{
    struct stat st;
    return lstat(folder, &st) == 0 && S_ISDIR(st.st_mode) && st.st_uid == geteuid() &&
           !(st.st_mode & 077);
}

bool history_folder_exists(const HistoryFolder *place)
{
    return place->folder && folder_is_private(place->folder);
}

/* Root may write whatever the mode says, but a mode with no write bit still asks for no writes. */
static int make_private(Arena *arena, const Io *io, const char *folder, Err *err)
{
    struct stat st;
    if (stat(folder, &st) == 0)
        return st.st_mode & 0222 ? 0 : FAIL(err, EACCES, "'%s' is not writable", folder);
    TRY(io_make_folders(io, path_folder(arena, folder), err));
    if (io->mkdir(folder, 0700) < 0 && errno != EEXIST)
        return FAIL_ERRNO(err, "cannot make the folder '%s'", folder);
    return io_sync_folder(io, path_folder(arena, folder), err);
}

int history_folder_make(Arena *arena, const HistoryFolder *place, Err *err)
{
    if (!place->folder)
        return FAIL(err, ENOENT,
                    place->off ? "the mount keeps no history"
                               : "there is no folder for the history; set HOME or CKPTFS_HISTORY");
    TRY(make_private(arena, place->io, place->root, err));
    TRY(make_private(arena, place->io, place->folder, err));
    return folder_is_private(place->folder) ? 0
                                            : FAIL(err, EPERM,
                                                   "'%s' is not a folder that only this user can "
                                                   "enter; it must be your own, with mode 700",
                                                   place->folder);
}

const char *history_step_path(Arena *arena, const HistoryFolder *place, uint64_t id)
{
    return arena_printf(arena, "%s/%016" PRIx64 ".step", place->folder, id);
}

bool history_is_expired(const struct stat *st)
{
    return st->st_mtime + LONGEST_KEPT < time(NULL);
}

static void free_glob(void *found)
{
    globfree(found);
}

const glob_t *folder_glob(Arena *arena, const char *folder, const char *pattern)
{
    Buf whole = {.arena = arena};
    glob_t *found = NEW(arena, glob_t);
    for (const char *c = folder; *c; c++)
        buf_printf(&whole, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    buf_printf(&whole, "/%s", pattern);
    arena_defer(arena, free_glob, found);
    glob(whole.at, GLOB_NOSORT, NULL, found);
    return found;
}

void history_remove_steps(Arena *arena, const HistoryFolder *place)
{
    Err ignored;
    const glob_t *steps = folder_glob(arena, place->folder, "*.step");
    for (size_t i = 0; i < steps->gl_pathc; i++)
        io_remove(place->io, steps->gl_pathv[i], &ignored);
}

static int remove_entry(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
    return remove(path);
}

void folder_remove(const char *folder)
{
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
