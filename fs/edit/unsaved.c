#include "fs/edit/unsaved.h"

#include "core/base/path.h"
#include "core/blob/spill.h"

#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

static const char *own_folder(Arena *arena)
{
    return arena_printf(arena, "%s/ckptfs-unsaved-%u", path_real(arena, spill_folder()), geteuid());
}

/* Anyone may have made something under that name. */
static bool is_private(const char *folder)
{
    struct stat st;
    return lstat(folder, &st) == 0 && S_ISDIR(st.st_mode) && st.st_uid == geteuid() &&
           !(st.st_mode & 077);
}

static const char *path_of(Arena *arena, const Store *store, UnsavedPlace place, unsigned number)
{
    const char *stem = store->model->main;
    if (place == UNSAVED_ELSEWHERE)
        stem = arena_printf(arena, "%s/%016" PRIx64 "-%.200s", own_folder(arena),
                            (uint64_t)XXH3_64bits(stem, strlen(stem)), path_name(stem));
    return arena_printf(arena, number > 1 ? "%s.unsaved.%u" : "%s.unsaved", stem, number);
}

static bool is_whole(Arena *arena, const char *folder, const struct stat *st)
{
    struct stat manifest;
    if (!S_ISDIR(st->st_mode))
        return false;
    /* Whether another user's is whole cannot be told, and restoring it says what is in the way. */
    return lstat(path_join(arena, folder, MANIFEST), &manifest) < 0 ? errno != ENOENT
                                                                    : manifest.st_size > 0;
}

/* Numbers only go up, so the newest is the highest, even if earlier ones have been removed. Returns
 * the highest number that is taken. */
static unsigned survey(Arena *arena, const Store *store, const char **newest_whole)
{
    enum { LONGEST_GAP = 100 };
    UnsavedPlace places = is_private(own_folder(arena)) ? UNSAVED_PLACES : UNSAVED_ELSEWHERE;
    unsigned highest = 0;
    struct stat st;
    for (unsigned number = 1; number <= highest + LONGEST_GAP; number++) {
        for (UnsavedPlace place = 0; place < places; place++) {
            const char *path = path_of(arena, store, place, number);
            if (lstat(path, &st) < 0)
                continue;
            highest = number;
            if (is_whole(arena, path, &st))
                *newest_whole = path;
        }
    }
    return highest;
}

const char *unsaved_newest(Arena *arena, const Store *store)
{
    const char *newest = NULL;
    survey(arena, store, &newest);
    return newest;
}

int unsaved_make(Arena *arena, const Store *store, UnsavedPlace place, const char **out, Err *err)
{
    const Io *io = store->io;
    const char *ignored, *path = path_of(arena, store, place, survey(arena, store, &ignored) + 1),
                         *above = path_folder(arena, path);
    if (place == UNSAVED_BESIDE)
        TRY(io_make_folders(io, above, err));
    else if (io->mkdir(above, 0700) == 0)
        TRY(io_sync_folder(io, path_folder(arena, above), err));
    else if (errno != EEXIST)
        return FAIL_ERRNO(err, "cannot make '%s'", above);
    if (place == UNSAVED_ELSEWHERE && !is_private(above))
        return FAIL(err, EPERM, "'%s' is not a folder that only this user can enter", above);
    if (io->mkdir(path, 0700) < 0)
        return FAIL_ERRNO(err, "cannot make '%s'", path);
    *out = path;
    return io_sync_folder(io, above, err);
}

int unsaved_fingerprint(Arena *arena, const Tensor *tensor, const Field *field, const char **out,
                        Err *err)
{
    Buf text = {.arena = arena};
    uint64_t hash = 0;
    if (field)
        value_print(&text, &field->value);
    TRY(blob_xxh3(blob_whole(tensor ? tensor->bytes : blob_memory(arena, buf_view(&text))), &hash,
                  err));
    *out = arena_printf(arena, "%016" PRIx64 "%s%s", hash, tensor ? " " : "",
                        tensor ? layout_text(tensor->dtype, tensor->shape).at : "");
    return 0;
}

static int remove_entry(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
    return remove(path);
}

void unsaved_remove(const char *folder)
{
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
