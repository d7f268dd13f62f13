#include "core/store/earlier.h"

#include "core/base/path.h"
#include "core/format/registry.h"
#include "core/history/past.h"
#include "core/store/locate.h"

#include <stdlib.h>
#include <unistd.h>

bool earlier_parse(Arena *arena, const char *text, const char **path, size_t *steps)
{
    const char *sign = strrchr(text, '@');
    if (!sign || sign == text || !sign[1] || sign[1 + strspn(sign + 1, "0123456789")])
        return false;
    *path = arena_str(arena, (Str){text, (size_t)(sign - text)}).at;
    *steps = strtoull(sign + 1, NULL, 10);
    return true;
}

static bool applies(Arena *arena, const HistoryFolder *place)
{
    Present present;
    Err ignored;
    return present_read(arena, place, &present, &ignored) == 0 &&
           present_check(&present, &ignored) == 0;
}

/* A history goes by the checkpoint's main file. But `convert` knows only the file that it replaces,
 * and what a step has left may be no checkpoint, so the name as it was given counts too. */
int earlier_find(Arena *arena, const char *path, const char *program, const HistoryOptions *options,
                 HistoryFolder *out, Err *err)
{
    Location location = {.program = program};
    if (path_is_address(path))
        return REFUSE(err, "a checkpoint on a server is read-only, so it has no history");
    Disk *disk = disk_new(arena_child(arena));
    disk->formats = formats;
    HistoryFolder given = *out = history_folder_of(arena, &io_system, path, options);
    int rc = locate(disk, path, &location, err);
    if (rc == 0)
        *out =
            history_folder_of(arena, &io_system, arena_str(arena, str(location.main)).at, options);
    arena_free(disk->arena);
    if (rc == 0 && !applies(arena, out) && applies(arena, &given))
        *out = given;
    if (rc == -ENOENT && earlier_parse(arena, path, &path, &(size_t){0}))
        return REFUSE(err, "an earlier state has no history of its own; name '%s'", path);
    return rc < 0 && !history_folder_exists(&given) ? rc : 0;
}

int earlier_lay(Disk *disk, const char *path, const char *program, const HistoryOptions *options,
                size_t steps, Err *err)
{
    Plan plan = {.arena = disk->arena};
    HistoryFolder place;
    KeptStep last;
    TRY(earlier_find(disk->arena, path, program, options, &place, err));
    TRY(past_refusal(steps ? past_plan(&place, UNDO, steps, NULL, &plan, &last, err) : 0));
    EACH (const PlanFile, file, plan.files) {
        struct stat removed = {
            .st_mode = S_IFREG | plan.new_mode, .st_uid = geteuid(), .st_gid = getegid()};
        disk_lay(disk, (Outcome){file->path, file->content,
                                 file->old ? source_stat(file->old) : removed});
    }
    return 0;
}
