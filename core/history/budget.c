#include "core/history/budget.h"

#include "core/base/path.h"
#include "core/history/past.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define ALL_STEPS "????????????????.history/*.step"

enum { SHARE_OF_FREE_SPACE = 10 };
static const uint64_t LARGEST_BUDGET = 10ULL << 30;

/* How many bytes all histories together may take, given how many they take now. */
static uint64_t budget_of(const HistoryFolder *place, uint64_t used)
{
    struct statvfs disk;
    if (place->budget)
        return *place->budget;
    if (statvfs(place->root, &disk) < 0)
        return LARGEST_BUDGET;
    return MIN(LARGEST_BUDGET, (disk.f_bavail * disk.f_frsize + used) / SHARE_OF_FREE_SPACE);
}

int budget_check(const HistoryFolder *place, uint64_t size, uint64_t stored, Err *err)
{
    uint64_t budget = budget_of(place, stored);
    return size <= budget ? 0
                          : FAIL(err, EFBIG,
                                 "it needs %" PRIu64 " bytes, and the history may take %" PRIu64
                                 "; -o history_size=SIZE sets that limit",
                                 size, budget);
}

static bool step_empties(Arena *arena, const HistoryFolder *place, const char *path)
{
    Arena *scratch = arena_child(arena);
    Record record = {0};
    Source *step;
    Err ignored;
    int rc = source_open(scratch, path, &step, &ignored);
    for (uint64_t off = 0; rc == 0 && off < step->blob.size && record.facts.kind != STEP_EMPTIES;
         off += record.size)
        rc = record_decode(scratch, place, &step->blob, off, false, &record, &ignored);
    arena_free(scratch);
    return rc == 0 && record.facts.kind == STEP_EMPTIES;
}

uint64_t budget_reserved(Arena *arena, const HistoryFolder *place)
{
    const glob_t *found = folder_glob(arena, place->root, ALL_STEPS);
    uint64_t size = 0;
    struct stat st;
    for (size_t i = 0; i < found->gl_pathc; i++)
        if (lstat(found->gl_pathv[i], &st) == 0 && !history_is_expired(&st) &&
            step_empties(arena, place, found->gl_pathv[i]))
            size += (uint64_t)st.st_size;
    return size;
}

typedef struct {
    const char *path;
    struct stat st;
} StepFile;

static int by_age(const void *a, const void *b)
{
    struct timespec x = ((const StepFile *)a)->st.st_mtim, y = ((const StepFile *)b)->st.st_mtim;
    return x.tv_sec != y.tv_sec ? (x.tv_sec > y.tv_sec) - (x.tv_sec < y.tv_sec)
                                : (x.tv_nsec > y.tv_nsec) - (x.tv_nsec < y.tv_nsec);
}

static bool remove_unless_locked(const char *path)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool removed =
        fd < 0 ? errno == ENOENT : flock(fd, LOCK_EX | LOCK_NB) == 0 && unlink(path) == 0;
    if (fd >= 0)
        close(fd);
    return removed;
}

static Map redo_paths(Arena *arena, const HistoryFolder *place)
{
    KeptSteps steps = {0};
    Map paths = {0};
    past_list(arena, place, REDO, SIZE_MAX, &steps, &(Err){0});
    EACH (const KeptStep, step, steps)
        *map_slot(arena, &paths, str(history_step_path(arena, place, step->ref.id))) = arena;
    return paths;
}

/* Two mounts that evict at once agree on what is oldest, so they need no lock between them. */
static void evict_steps(Arena *arena, const HistoryFolder *place)
{
    const glob_t *found = folder_glob(arena, place->root, ALL_STEPS);
    StepFile *steps = NEW_ARRAY(arena, StepFile, found->gl_pathc);
    uint64_t used = 0;
    size_t n = 0;
    for (size_t i = 0; i < found->gl_pathc; i++)
        if (lstat(steps[n].path = found->gl_pathv[i], &steps[n].st) == 0)
            used += (uint64_t)steps[n++].st.st_size;
    qsort(steps, n, sizeof *steps, by_age);
    uint64_t budget = budget_of(place, used);
    Map spared = used > budget ? redo_paths(arena, place) : (Map){0};
    for (size_t i = 0; i < n && (used > budget || history_is_expired(&steps[i].st)); i++) {
        bool stays =
            !history_is_expired(&steps[i].st) &&
            (map_get(&spared, str(steps[i].path)) || step_empties(arena, place, steps[i].path));
        if (!stays && remove_unless_locked(steps[i].path))
            used -= (uint64_t)steps[i].st.st_size;
    }
}

void budget_evict(Arena *arena, const HistoryFolder *place)
{
    struct stat st;
    evict_steps(arena, place);
    const glob_t *rest = folder_glob(arena, place->root, "????????????????.history/*");
    for (size_t i = 0; i < rest->gl_pathc; i++) {
        const char *path = rest->gl_pathv[i], *folder = path_folder(arena, path);
        if (!str_ends(str(path), ".step") && lstat(path, &st) == 0 && history_is_expired(&st) &&
            folder_is_private(folder)) {
            folder_remove(path);
            rmdir(folder);
        }
    }
}
