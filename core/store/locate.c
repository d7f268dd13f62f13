#include "core/store/locate.h"

#include "core/base/nearest.h"
#include "core/base/path.h"
#include "core/format/impostor.h"
#include "core/format/sets.h"
#include "core/store/hub.h"

#include <unistd.h>

typedef struct {
    Disk *disk;
    const char *path;
    Location location;
    Arena scratch;
    bool stray;   /* it is no checkpoint, and nothing that is mistaken for one */
    bool foreign; /* it is a model in a format that is not read */
    bool minor;   /* see Probe */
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
        a->stray = source->blob.size == 0 || impostor_check_foreign(source, err) == 0;
        a->foreign = !a->stray && impostor_check(source, err) == 0;
        return impostor_reject(source, err);
    }
    a->location.main = probe.main;
    a->location.program = probe.program;
    a->minor = probe.minor;
    return 0;
}

static int locate_file(Attempt *attempt, Err *err)
{
    int rc = arena_guard(recognize, attempt, err);
    arena_free(&attempt->scratch);
    return rc;
}

/* Which files are considered. Each round is tried only if those before it found nothing. */
typedef enum { SAME_STEM, SAME_PREFIX, NOT_A_BACKUP, ANY } Round;

/* On a server each look costs a request, so a config or a README waits for the last round there. */
static bool considered(const char *folder, Str name, const char *prefix, Round round)
{
    bool backup = path_is_backup(name);
    if (round >= NOT_A_BACKUP)
        return round == ANY || !(backup || (path_is_address(folder) && hub_is_companion(name.at)));
    if (round == SAME_STEM)
        return str_is(path_stem(name.at), prefix);
    return !backup && str_starts(name, prefix) && name.at[strlen(prefix)] == '.';
}

typedef struct {
    bool minor; /* files of minor formats count, and no others */
    VEC(Location) found;
    Map seen;
    bool has_impostor;
    int rc; /* the most telling failure */
    Err err;
} Search;

static void search(Disk *disk, const char *folder, const char *prefix, Round round,
                   const char *program, Search *s)
{
    StrVec all = disk_list(disk, folder), names = {0};
    EACH (const Str, name, all)
        if (considered(folder, *name, prefix, round))
            PUSH(disk->arena, &names, *name);
    disk_prepare(disk, folder, names, true);
    for (size_t i = 0; i < names.n; i++) {
        Err err;
        const char *path = path_join(disk->arena, folder, names.at[i].at);
        if (!disk_has_file(disk, path))
            continue;
        Attempt a = {.disk = disk, .path = path, .location.program = program};
        int rc = locate_file(&a, &err);
        s->has_impostor |= rc < 0 && !a.stray && !a.foreign;
        if (rc < 0 && !a.stray && (s->rc == 0 || s->rc == -ENOEXEC)) {
            s->rc = rc;
            s->err = err;
        }
        void **seen = rc == 0 && a.minor == s->minor
                          ? map_slot(disk->arena, &s->seen, str(a.location.main))
                          : NULL;
        if (seen && !*seen) {
            *seen = s;
            PUSH(disk->arena, &s->found, a.location);
        }
    }
}

static int ask_for_one(Arena *arena, const char *path, const Search *s, Err *err)
{
    enum { MOST_NAMED = 12 };
    Buf list = {.arena = arena};
    for (size_t i = 0; i < MIN(s->found.n, (size_t)MOST_NAMED); i++)
        buf_printf(&list, "%s%s", i ? ", " : "", path_name(s->found.at[i].main));
    return FAIL(err, ENOTUNIQ, "'%s' holds %zu checkpoints; name one: %s%s", path, s->found.n,
                buf_text(&list), s->found.n > MOST_NAMED ? ", ..." : "");
}

/* Beside weights under their standard name, what a trainer keeps to resume with is no candidate. */
static void pass_over_trainers(Search *s)
{
    bool has_weights = false;
    size_t kept = 0;
    EACH (const Location, found, s->found)
        has_weights |= hub_weights_stem(path_name(found->main)) != NULL;
    EACH (const Location, found, s->found)
        if (!has_weights || !hub_is_trainer_state(path_name(found->main)))
            s->found.at[kept++] = *found;
    s->found.n = kept;
}

/* Looks in a folder, or among its files with a prefix. 1 if that gives one checkpoint. */
static int find(Disk *disk, const char *folder, const char *prefix, Location *out, Search *s,
                Err *err)
{
    for (Round round = prefix ? SAME_STEM : NOT_A_BACKUP, last = round + 1;
         round <= last && !s->found.n; round++)
        search(disk, folder, prefix, round, out->program, s);
    if (s->rc < 0 && (s->rc == -ENOTUNIQ || s->found.n == 0)) {
        *err = s->err;
        return s->rc;
    }
    pass_over_trainers(s);
    if (s->found.n == 1)
        *out = s->found.at[0];
    if (s->found.n == 1 || prefix)
        return s->found.n == 1;
    Probe probe = {
        .disk = disk, .arena = disk->arena, .path = folder, .head = str(""), .main = folder};
    for (size_t i = 0; i < s->found.n; i++)
        PUSH(disk->arena, &probe.found, str(s->found.at[i].main));
    TRY(format_probe(&probe, true, &out->format, err));
    out->main = probe.main;
    out->program = probe.program ? probe.program : out->program;
    return out->format != NULL;
}

/* 1 if the names in a folder show it to be a checkpoint. */
static int find_by_names(Disk *disk, const char *folder, const char *prefix, Location *out,
                         Err *err)
{
    for (const Format *const *format = disk->formats; *format; format++) {
        Probe probe = {.disk = disk, .arena = disk->arena, .path = folder, .main = folder};
        int rc = (*format)->probe_folder ? (*format)->probe_folder(&probe, prefix, err) : 0;
        if (rc > 0)
            *out = (Location){*format, probe.main, out->program};
        if (rc)
            return rc;
    }
    return 0;
}

int locate(Disk *disk, const char *given, Location *out, Err *err)
{
    const char *path = path_absolute(disk->arena, given);
    if (disk_has_file(disk, path) && set_is_described_by(disk, path))
        path = path_folder(disk->arena, path);
    bool is_folder = disk_has_folder(disk, path), is_local = !path_is_address(path);
    if (!is_folder && (disk_has_file(disk, path) || (is_local && access(path, F_OK) == 0))) {
        Attempt attempt = {.disk = disk, .path = path, .location = *out};
        TRY(locate_file(&attempt, err));
        *out = attempt.location;
        return 0;
    }
    const char *folder = is_folder ? path_real(disk->arena, path) : path_folder(disk->arena, path);
    if (is_local && access(is_folder ? folder : path, R_OK) < 0 && errno != ENOENT)
        return FAIL_ERRNO(err, "cannot open '%s'", given);

    Search s = {0};
    int rc = find_by_names(disk, folder, is_folder ? NULL : path_name(path), out, err);
    if (rc != 0)
        return MIN(rc, 0);
    rc = find(disk, folder, is_folder ? NULL : path_name(path), out, &s, err);
    /* An impostor, such as a Git LFS pointer, stands for a checkpoint that would have come first.
     */
    if (rc <= 0 && !s.found.n && !s.has_impostor) {
        s.minor = true;
        rc = find(disk, folder, is_folder ? NULL : path_name(path), out, &s, err);
    }
    if (rc != 0)
        return MIN(rc, 0);
    if (s.found.n)
        return ask_for_one(disk->arena, given, &s, err);
    TRY(is_folder ? disk_check_listed(disk, folder, err) : 0);
    if (is_folder)
        return FAIL(err, ENOEXEC, "the folder '%s' holds no checkpoint", given);
    if (is_local && strstr(given, "://"))
        return FAIL(err, ENOENT,
                    "there is no such file, and ckptfs reads only addresses that start with "
                    "https://, http://, hf:// or s3://");
    Nearest nearest = {.arena = disk->arena, .typed = str(path_name(path))};
    StrVec names = disk_list(disk, folder);
    EACH (const Str, name, names)
        if (!str_eq(*name, nearest.typed))
            nearest_offer(&nearest, *name);
    return FAIL(err, ENOENT, "cannot open '%s': No such file or directory%s", given,
                nearest_hint(&nearest));
}
