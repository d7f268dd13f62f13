#include "core/history/unsaved.h"

#include "core/base/path.h"
#include "core/blob/spill.h"

#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

static const char *own_folder(Arena *arena)
{
    return arena_printf(arena, "%s/ckptfs-unsaved-%u", path_real(arena, spill_folder()), geteuid());
}

/* What the path of a folder in `place` starts with, or NULL if that place is missing or unsafe. */
static const char *stem_in(Arena *arena, const HistoryFolder *history, const char *main,
                           UnsavedPlace place)
{
    if (place == UNSAVED_IN_HISTORY)
        return history_folder_exists(history) ? path_join(arena, history->folder, "edit") : NULL;
    if (place == UNSAVED_BESIDE)
        return main;
    return folder_is_private(own_folder(arena))
               ? arena_printf(arena, "%s/%016" PRIx64 "-%.200s", own_folder(arena),
                              (uint64_t)XXH3_64bits(main, strlen(main)), path_name(main))
               : NULL;
}

static const char *numbered(Arena *arena, const char *stem, unsigned number)
{
    return arena_printf(arena, number > 1 ? "%s.unsaved.%u" : "%s.unsaved", stem, number);
}

static bool is_finished(Arena *arena, const char *folder, const struct stat *st)
{
    struct stat manifest;
    if (!S_ISDIR(st->st_mode))
        return false;
    /* Another user's folder cannot be looked into, so it counts as finished. Restoring it then says
     * what is in the way. */
    return lstat(path_join(arena, folder, MANIFEST), &manifest) < 0 ? errno != ENOENT
                                                                    : manifest.st_size > 0;
}

/* Numbers only go up, so the newest is the highest, even if earlier ones have been removed. Returns
 * the highest number that is taken in any place. */
static unsigned survey(Arena *arena, const HistoryFolder *history, const char *main,
                       UnsavedPlace places, const char **newest)
{
    enum { LONGEST_GAP = 100 };
    const char *stems[UNSAVED_PLACES];
    unsigned highest = 0;
    struct stat st;
    for (UnsavedPlace place = 0; place < UNSAVED_PLACES; place++)
        stems[place] = stem_in(arena, history, main, place);
    for (unsigned number = 1; number <= highest + LONGEST_GAP; number++) {
        for (UnsavedPlace place = 0; place < UNSAVED_PLACES; place++) {
            const char *path = stems[place] ? numbered(arena, stems[place], number) : NULL;
            if (!path || lstat(path, &st) < 0)
                continue;
            highest = number;
            if (place < places && is_finished(arena, path, &st))
                *newest = path;
        }
    }
    return highest;
}

const char *unsaved_newest(Arena *arena, const HistoryFolder *history, const char *main,
                           UnsavedPlace places)
{
    const char *newest = NULL;
    survey(arena, history, main, places, &newest);
    return newest;
}

static int prepare_place(Arena *arena, const HistoryFolder *history, const char *main,
                         UnsavedPlace place, Err *err)
{
    const Io *io = history->io;
    const char *own = own_folder(arena);
    if (place == UNSAVED_IN_HISTORY)
        return history_folder_make(arena, history, err);
    if (place == UNSAVED_BESIDE)
        return io_make_folders(io, path_folder(arena, main), err);
    if (io->mkdir(own, 0700) == 0)
        return io_sync_folder(io, path_folder(arena, own), err);
    return errno == EEXIST ? 0 : FAIL_ERRNO(err, "cannot make the folder '%s'", own);
}

int unsaved_make(Arena *arena, const HistoryFolder *history, const char *main, UnsavedPlace place,
                 const char **out, Err *err)
{
    const char *ignored;
    TRY(prepare_place(arena, history, main, place, err));
    const char *stem = stem_in(arena, history, main, place);
    if (!stem)
        return FAIL(err, EPERM,
                    "'%s' is not a folder that only this user can enter; it must be your own, with "
                    "mode 700",
                    own_folder(arena));
    const char *path = numbered(arena, stem, survey(arena, history, main, 0, &ignored) + 1);
    if (history->io->mkdir(path, 0700) < 0)
        return FAIL_ERRNO(err, "cannot make the folder '%s'", path);
    *out = path;
    return io_sync_folder(history->io, path_folder(arena, path), err);
}
