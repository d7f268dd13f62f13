#include "core/store/locate.h"

#include "core/base/path.h"

#include <unistd.h>

typedef struct {
    Disk *disk;
    const char *path;
    Location location;
    Arena scratch;
    bool stray; /* it is no checkpoint, and nothing that is mistaken for one */
} Attempt;

static int recognize(void *context, Err *err)
{
    Attempt *a = context;
    Source *source;
    Probe probe;
    TRY(disk_open(a->disk, &a->scratch, a->path, &source, err));
    TRY(probe_start(&probe, a->disk, &a->scratch, source, err));
    probe.program = a->location.program;
    TRY(format_probe(&probe, true, &a->location.format, err));
    if (!a->location.format) {
        a->stray = source->blob.size == 0 || format_check_impostor(source, err) == 0;
        return format_reject(source, err);
    }
    a->location.main = probe.main;
    a->location.program = probe.program;
    return 0;
}

static int locate_file(Disk *disk, const char *path, Location *out, bool *stray, Err *err)
{
    Attempt attempt = {.disk = disk, .path = path, .location = *out};
    int rc = arena_guard(recognize, &attempt, err);
    arena_free(&attempt.scratch);
    *out = attempt.location;
    *stray = attempt.stray;
    return rc;
}

/* Which files are considered. Each round is tried only if those before it found nothing. */
typedef enum { SAME_STEM, SAME_PREFIX, NOT_A_BACKUP, ANY } Round;

static bool considered(Str name, const char *prefix, Round round)
{
    bool backup = path_is_backup(name);
    if (round >= NOT_A_BACKUP)
        return round == ANY || !backup;
    if (round == SAME_STEM)
        return str_is(path_stem(name.at), prefix);
    return !backup && str_starts(name, prefix) && name.at[strlen(prefix)] == '.';
}

typedef struct {
    VEC(Location) found;
    Map seen;
    int rc; /* the most telling failure */
    Err err;
} Search;

static void search(Disk *disk, const char *folder, const char *prefix, Round round,
                   const char *program, Search *s)
{
    StrVec names = disk_list(disk, folder);
    for (size_t i = 0; i < names.n; i++) {
        Location location = {.program = program};
        Err err;
        const char *path = path_join(disk->arena, folder, names.at[i].at);
        if (!considered(names.at[i], prefix, round) || !disk_has_file(disk, path))
            continue;
        bool stray;
        int rc = locate_file(disk, path, &location, &stray, &err);
        if (rc < 0 && !stray && (s->rc == 0 || s->rc == -ENOEXEC)) {
            s->rc = rc;
            s->err = err;
        }
        void **seen = rc == 0 ? map_slot(disk->arena, &s->seen, str(location.main)) : NULL;
        if (seen && !*seen) {
            *seen = s;
            PUSH(disk->arena, &s->found, location);
        }
    }
}

static int ask_for_one(Arena *arena, const char *path, const Search *s, Err *err)
{
    enum { MOST_LISTED = 12 };
    Buf list = {.arena = arena};
    for (size_t i = 0; i < MIN(s->found.n, (size_t)MOST_LISTED); i++)
        buf_printf(&list, "%s%s", i ? ", " : "", path_name(s->found.at[i].main));
    return FAIL(err, ENOTUNIQ, "'%s' holds %zu checkpoints; name one: %s%s", path, s->found.n,
                buf_text(&list), s->found.n > MOST_LISTED ? ", ..." : "");
}

int locate(Disk *disk, const char *given, Location *out, Err *err)
{
    const char *path = path_absolute(disk->arena, given);
    bool is_folder = disk_has_folder(disk, path);
    if (disk_has_file(disk, path) || (!is_folder && access(path, F_OK) == 0))
        return locate_file(disk, path, out, &(bool){0}, err);
    const char *folder = is_folder ? path_real(disk->arena, path) : path_folder(disk->arena, path);
    if (access(is_folder ? folder : path, R_OK) < 0 && errno != ENOENT)
        return FAIL_ERRNO(err, "cannot open '%s'", given);

    Search s = {0};
    for (Round round = is_folder ? NOT_A_BACKUP : SAME_STEM, last = round + 1;
         round <= last && !s.found.n; round++)
        search(disk, folder, path_name(path), round, out->program, &s);
    if (s.rc < 0 && (s.rc == -ENOTUNIQ || s.found.n == 0)) {
        *err = s.err;
        return s.rc;
    }
    if (s.found.n == 1) {
        *out = s.found.at[0];
        return 0;
    }
    if (is_folder) {
        Probe probe = {
            .disk = disk, .arena = disk->arena, .path = folder, .head = str(""), .main = folder};
        TRY(format_probe(&probe, true, &out->format, err));
        out->main = probe.main;
        if (out->format)
            return 0;
    }
    if (s.found.n)
        return ask_for_one(disk->arena, given, &s, err);
    if (is_folder)
        return FAIL(err, ENOEXEC, "the folder '%s' holds no checkpoint", given);
    return FAIL(err, ENOENT, "cannot open '%s': No such file or directory", given);
}
