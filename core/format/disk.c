#include "core/format/disk.h"

#include "core/base/path.h"
#include "core/base/text.h"

#include <dirent.h>

typedef struct {
    StrVec on_disk, listed;
    size_t outcomes_seen; /* one more than the outcomes that `listed` reflects; 0 at first */
} Folder;

Disk *disk_new(Arena *arena)
{
    Disk *disk = NEW(arena, Disk);
    disk->arena = arena;
    return disk;
}

int disk_reach(Disk *disk, const char *typed, const char **path, Err *err)
{
    Remote *remote;
    if (!path_is_address(typed)) {
        *path = path_absolute(disk->arena, arena_str(disk->arena, str(typed)).at);
        return 0;
    }
    TRY(remote_open(disk->arena, typed, &remote, err));
    PUSH(disk->arena, &disk->remotes, remote);
    *path = remote_named(remote);
    return 0;
}

int disk_check(Disk *disk, int rc, Err *err)
{
    for (size_t i = 0; i < disk->remotes.n; i++)
        rc = remote_check(disk->remotes.at[i], rc, err);
    return rc;
}

/* NULL for a local path, and for an address that lies outside what was reached. */
static Remote *remote_of(const Disk *disk, const char *path)
{
    Remote *found = NULL;
    for (size_t i = 0; i < disk->remotes.n; i++) {
        Remote *remote = disk->remotes.at[i];
        if (strcmp(remote_named(remote), path) == 0 || remote_covers(remote, path))
            found = found && strcmp(remote_named(found), path) == 0 ? found : remote;
    }
    return found;
}

void disk_lay(Disk *disk, Outcome outcome)
{
    outcome.path = arena_str(disk->arena, str(outcome.path)).at;
    Outcome *kept = arena_copy(disk->arena, &outcome, sizeof outcome);
    *map_slot(disk->arena, &disk->outcome_at, str(kept->path)) = kept;
    PUSH(disk->arena, &disk->outcomes, kept);
}

static void examine(Disk *disk, const char *path)
{
    FoundJournal *found = NEW(disk->arena, FoundJournal);
    found->path = path;
    found->rc = replay_examine(disk->arena, path, &found->recovery, &found->err);
    PUSH(disk->arena, &disk->journals, found);
    for (size_t i = 0;
         found->rc == 0 && found->recovery.state == JOURNAL_DUE && i < found->recovery.outcomes.n;
         i++)
        disk_lay(disk, found->recovery.outcomes.at[i]);
}

static void close_dir(void *dir)
{
    if (*(DIR **)dir)
        closedir(*(DIR **)dir);
    *(DIR **)dir = NULL;
}

static void add_name(Disk *disk, Folder *folder, Str name)
{
    if (name.at[0] != '.' && !strstr(name.at, ".ckptfs-"))
        PUSH(disk->arena, &folder->on_disk, arena_str(disk->arena, name));
}

/* A journal on a server means that a commit may have changed the uploaded files in part. */
static void list_remote(Disk *disk, const char *path, Folder *folder)
{
    Remote *remote = remote_of(disk, path);
    StrVec names = {0};
    if (remote)
        remote_list(remote, path, &names, &(Err){0});
    EACH (const Str, name, names) {
        add_name(disk, folder, *name);
        if (!str_ends(*name, JOURNAL_SUFFIX))
            continue;
        FoundJournal *found = NEW(disk->arena, FoundJournal);
        found->path = path_join(disk->arena, path, name->at);
        found->rc =
            FAIL(&found->err, EIO, "download the checkpoint with '%s', and mount it", name->at);
        PUSH(disk->arena, &disk->journals, found);
    }
}

static Folder *visit(Disk *disk, const char *path)
{
    Folder *folder = map_get(&disk->folders, str(path));
    if (folder)
        return folder;
    Str kept = arena_str(disk->arena, str(path));
    folder = NEW(disk->arena, Folder);
    *map_slot(disk->arena, &disk->folders, kept) = folder;
    if (path_is_address(path)) {
        list_remote(disk, path, folder);
        return folder;
    }
    DIR **dir = NEW(disk->arena, DIR *);
    *dir = opendir(path);
    arena_defer(disk->arena, close_dir, dir);
    for (const struct dirent *entry; *dir && (entry = readdir(*dir));) {
        Str name = str(entry->d_name);
        if (str_ends(name, JOURNAL_SUFFIX) && !disk->planned)
            examine(disk, path_join(disk->arena, path, name.at));
        add_name(disk, folder, name);
    }
    close_dir(dir);
    return folder;
}

static const Outcome *outcome_at(Disk *disk, const char *path)
{
    if (path_is_address(path))
        return map_get(&disk->outcome_at, str(path));
    const char *real = path_real(disk->arena, path);
    visit(disk, path_folder(disk->arena, path));
    visit(disk, path_folder(disk->arena, real));
    return map_get(&disk->outcome_at, str(real));
}

int disk_open(Disk *disk, Arena *arena, const char *path, Source **out, Err *err)
{
    return disk_open_as(disk, arena, path, source_open, out, err);
}

int disk_open_as(Disk *disk, Arena *arena, const char *path,
                 int (*open)(Arena *, const char *, Source **, Err *), Source **out, Err *err)
{
    const Outcome *outcome = outcome_at(disk, path);
    Remote *remote = remote_of(disk, path);
    if (!outcome && remote)
        return remote_source(remote, arena, path, out, err);
    if (!outcome && !path_is_address(path))
        return open(arena, path, out, err);
    if (!outcome || !outcome->content)
        return FAIL(err, ENOENT, "cannot open '%s': No such file or directory", path);
    *out = source_stand_in(arena, path, outcome->content, &outcome->st);
    return 0;
}

bool disk_has_file(Disk *disk, const char *path)
{
    struct stat st;
    if (disk->alone && strcmp(path, disk->alone) != 0)
        return false;
    const Outcome *outcome = outcome_at(disk, path);
    if (!outcome && path_is_address(path))
        return remote_of(disk, path) && remote_has_file(remote_of(disk, path), path);
    return outcome ? outcome->content != NULL : stat(path, &st) == 0 && S_ISREG(st.st_mode);
}

bool disk_has_folder(Disk *disk, const char *path)
{
    struct stat st;
    for (size_t i = 0; i < disk->outcomes.n; i++)
        if (path_below(path, disk->outcomes.at[i]->path))
            return true;
    if (path_is_address(path))
        return remote_of(disk, path) && remote_has_folder(remote_of(disk, path), path);
    return stat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

StrVec disk_list(Disk *disk, const char *path)
{
    Folder *folder = visit(disk, path);
    if (disk->alone)
        return (StrVec){0};
    if (folder->outcomes_seen == disk->outcomes.n + 1)
        return folder->listed;
    StrVec all = {0};
    for (size_t i = 0; i < folder->on_disk.n; i++)
        PUSH(disk->arena, &all, folder->on_disk.at[i]);
    for (size_t i = 0; i < disk->outcomes.n; i++) {
        const char *below = path_below(path, disk->outcomes.at[i]->path);
        if (below && disk->outcomes.at[i]->content)
            PUSH(disk->arena, &all, arena_str(disk->arena, (Str){below, strcspn(below, "/")}));
    }
    strvec_sort(&all);
    folder->listed = (StrVec){all.at, 0, all.cap};
    for (size_t i = 0; i < all.n; i++)
        if (folder->listed.n == 0 || !str_eq(all.at[i], all.at[folder->listed.n - 1]))
            all.at[folder->listed.n++] = all.at[i];
    folder->outcomes_seen = disk->outcomes.n + 1;
    return folder->listed;
}

int disk_check_listed(Disk *disk, const char *folder, Err *err)
{
    Remote *remote = remote_of(disk, folder);
    int rc = remote ? remote_list(remote, folder, &(StrVec){0}, err) : 0;
    if (rc != -ENOTSUP)
        return rc;
    return FAIL(err, ENOTSUP,
                "a web server does not list the files of a folder, such as '%s'; name a checkpoint "
                "that is one file or has an index, or download the folder",
                folder);
}

StrVec disk_list_or_guess(Disk *disk, const char *folder, const char *const *guesses)
{
    StrVec found = {0};
    if (disk_check_listed(disk, folder, &(Err){0}) == 0)
        return disk_list(disk, folder);
    for (; *guesses; guesses++)
        if (disk_has_file(disk, path_join(disk->arena, folder, *guesses)))
            PUSH(disk->arena, &found, str(*guesses));
    strvec_sort(&found);
    return found;
}

void disk_prepare(Disk *disk, const char *folder, StrVec names, bool heads)
{
    Remote *remote = remote_of(disk, folder);
    StrVec paths = {0};
    if (!remote)
        return;
    EACH (const Str, name, names)
        if (path_stays_inside(*name))
            PUSH(disk->arena, &paths, str(path_join(disk->arena, folder, name->at)));
    remote_prepare(remote, paths, heads);
}

void *disk_memo(Disk *disk, const char *path, void *(*learn)(Disk *disk, const char *path))
{
    Buf key = {.arena = disk->arena};
    buf_le(&key, (uintptr_t)learn, sizeof(uintptr_t));
    buf_le(&key, disk->outcomes.n, sizeof(size_t));
    buf_puts(&key, path);
    void *known = map_get(&disk->memos, buf_view(&key));
    if (!known && (known = learn(disk, path)))
        *map_slot(disk->arena, &disk->memos, buf_view(&key)) = known;
    return known;
}

/* Gives a Map from a name in lower case to the StrVec of its spellings. */
static void *learn_spellings(Disk *disk, const char *folder)
{
    Map *spellings = NEW(disk->arena, Map);
    StrVec names = disk_list(disk, folder);
    EACH (const Str, name, names) {
        StrVec **alike =
            (StrVec **)map_slot(disk->arena, spellings, text_lower(disk->arena, *name));
        *alike = *alike ? *alike : NEW(disk->arena, StrVec);
        PUSH(disk->arena, *alike, *name);
    }
    return spellings;
}

const char *disk_find(Disk *disk, const char *folder, const char *name)
{
    const char *path = path_join(disk->arena, folder, name);
    if (disk_has_file(disk, path))
        return path;
    const StrVec *alike =
        map_get(disk_memo(disk, folder, learn_spellings), text_lower(disk->arena, str(name)));
    for (size_t i = 0; alike && i < alike->n; i++)
        if (disk_has_file(disk, path = path_join(disk->arena, folder, alike->at[i].at)))
            return path;
    return NULL;
}
