#include "core/remote/remote.h"

#include "core/base/map.h"
#include "core/base/path.h"
#include "core/base/workers.h"
#include "core/remote/listing.h"
#include "core/remote/reading.h"
#include "core/remote/url.h"

#include <unistd.h>

typedef struct {
    int rc;          /* of asking for its list */
    const char *why; /* the message, if `rc` is a failure */
    StrVec names;
    Map entries; /* by name, of its files */
    bool has_entries;
} Folder;

struct Remote {
    Arena *arena;
    Site site;
    Reading reading;
    Map folders, file_at;
    VEC(RemoteBlob *) files;
    bool names_folder; /* the address ends in a slash */
    time_t opened;
};

static void close_remote(void *remote)
{
    Remote *r = remote;
    fetcher_close(&r->reading.fetcher);
    ahead_forget(&r->reading.ahead);
    for (size_t i = 0; i < r->files.n; i++)
        remote_file_free(&r->files.at[i]->file);
}

int remote_open(Arena *arena, const char *typed, Remote **out, Err *err)
{
    static const SiteKind *const kinds[] = {&site_http, &site_https, &site_hub, &site_s3};
    Remote *r = *out = NEW(arena, Remote);
    Site *site = &r->site;
    /* A server sets the pace, and only a reader's own thread can be told to give up on it. */
    workers_stop_relaying();
    r->arena = arena;
    r->opened = time(NULL);
    site->named = url_shown(arena, typed);
    for (size_t i = 0; i < COUNT(kinds); i++)
        site->kind = str_starts(str(site->named), kinds[i]->scheme) ? kinds[i] : site->kind;
    r->names_folder = site->kind->url_of_list && str_ends(str(typed), "/");
    TRY(client_init(arena, &site->client, err));
    TRY(site->kind->open(arena, site, typed, err));
    if (!remote_covers(r, site->named))
        return FAIL(err, ENOEXEC, "'%s' has an empty name, '.' or '..' in its path", site->named);
    fetcher_init(&r->reading.fetcher, site);
    r->reading.ahead.fetcher = &r->reading.fetcher;
    r->reading.is_loading = true;
    arena_defer(arena, close_remote, r);
    return 0;
}

const char *remote_named(const Remote *remote)
{
    return remote->site.named;
}

/* The part of a path below the site's root. It is empty for the root, and NULL outside it. */
static const char *below_root(const Remote *r, const char *path)
{
    const char *below = path_below(r->site.root, path);
    return strcmp(path, r->site.root) == 0          ? ""
           : below && path_stays_inside(str(below)) ? below
                                                    : NULL;
}

bool remote_covers(const Remote *remote, const char *path)
{
    return below_root(remote, path);
}

static bool is_named(const Remote *r, const char *path)
{
    return strcmp(path, r->site.named) == 0;
}

/* The list is refused, or was never on offer. Its files may still be there for the asking. */
static bool is_unlisted(const Folder *folder)
{
    return folder->rc == -ENOTSUP || folder->rc == -EACCES;
}

static Folder *list(Remote *r, const char *path)
{
    Folder *folder = map_get(&r->folders, str(path));
    SiteEntries entries = {0};
    Err err;
    if (folder)
        return folder;
    Str kept = arena_str(r->arena, str(path));
    *map_slot(r->arena, &r->folders, kept) = folder = NEW(r->arena, Folder);
    if ((folder->rc = reading_check(&r->reading, &err)) == 0)
        folder->rc = site_list(r->arena, &r->site, kept.at, below_root(r, kept.at), &entries, &err);
    if (folder->rc < 0) {
        folder->why = arena_str(r->arena, str(err.msg)).at;
        if (folder->rc != -ENOENT && !is_unlisted(folder))
            reading_keep_failure(&r->reading, folder->rc, &err);
        return folder;
    }
    folder->has_entries = entries.n;
    EACH (SiteEntry, entry, entries) {
        if (!path_stays_inside(entry->name) || memchr(entry->name.at, '/', entry->name.n))
            continue;
        PUSH(r->arena, &folder->names, entry->name);
        void **slot = map_slot(r->arena, &folder->entries, entry->name);
        *slot = *slot && entry->is_folder ? *slot : entry;
    }
    return folder;
}

/* A folder's list pins each file's version, as far as the list gives it. */
static void take_from_list(RemoteFile *file, const SiteEntry *entry)
{
    file->state = !entry ? FILE_MISSING : entry->is_folder ? FILE_IS_FOLDER : FILE_PRESENT;
    if (file->state != FILE_PRESENT)
        return;
    file->version = (Version){.size = entry->size, .mtime = entry->mtime};
    version_set_etag(&file->version, entry->etag);
}

/* A server that calls the named file HTML may call every file HTML. */
static bool named_is_page(Remote *r)
{
    const RemoteBlob *named = map_get(&r->file_at, str(r->site.named));
    pthread_mutex_lock(&r->reading.fetcher.lock);
    bool is_page = named && named->file.version.is_page;
    pthread_mutex_unlock(&r->reading.fetcher.lock);
    return is_page;
}

/* One list answers all of a loader's questions about a folder. The named file is asked for at once,
 * as it may be all that is needed. */
static RemoteBlob *file_at(Remote *r, const char *path)
{
    RemoteBlob *blob = map_get(&r->file_at, str(path));
    if (blob)
        return blob;
    path = arena_str(r->arena, str(path)).at;
    remote_blob_init(blob = NEW(r->arena, RemoteBlob), &r->reading, path, below_root(r, path));
    *map_slot(r->arena, &r->file_at, str(path)) = blob;
    PUSH(r->arena, &r->files, blob);
    if (!*blob->file.below || (is_named(r, path) && r->names_folder)) {
        blob->file.state = FILE_IS_FOLDER;
    } else if (!is_named(r, path)) {
        const Folder *folder = list(r, path_folder(r->arena, path));
        blob->file.page_means_missing = !named_is_page(r);
        if (!is_unlisted(folder))
            take_from_list(&blob->file, map_get(&folder->entries, str(path_name(path))));
    }
    return blob;
}

static FileState state_of(Remote *r, RemoteBlob *blob)
{
    Err err;
    int rc = reading_find(blob, &err);
    reading_keep_failure(&r->reading, rc, &err);
    return rc < 0 ? FILE_UNKNOWN : (FileState)rc;
}

bool remote_has_file(Remote *remote, const char *path)
{
    FileState state = state_of(remote, file_at(remote, path));
    return state == FILE_PRESENT || state == FILE_CHANGED;
}

/* In a bucket, a folder is whatever some key starts with. Some programs leave an empty object under
 * the folder's own name. */
bool remote_has_folder(Remote *remote, const char *path)
{
    RemoteBlob *blob = file_at(remote, path);
    FileState state = state_of(remote, blob);
    if (state == FILE_IS_FOLDER && !is_named(remote, path))
        return true;
    if (!is_named(remote, path) || blob->blob.size)
        return false;
    const Folder *folder = list(remote, path);
    if (state == FILE_DENIED && !folder->has_entries) {
        Err err;
        reading_keep_failure(
            &remote->reading,
            FAIL(&err, EACCES, "%s", blob->file.why ? blob->file.why : "access is denied"), &err);
    }
    return folder->has_entries ||
           (state == FILE_IS_FOLDER && (is_unlisted(folder) || !*below_root(remote, path)) &&
            folder->rc != -ENOENT);
}

int remote_list(Remote *remote, const char *folder, StrVec *names, Err *err)
{
    const Folder *listed = list(remote, folder);
    *names = listed->names;
    return is_unlisted(listed) ? FAIL(err, -listed->rc, "%s", listed->why) : 0;
}

int remote_source(Remote *remote, Arena *arena, const char *path, Source **out, Err *err)
{
    RemoteBlob *blob = file_at(remote, path);
    FileState state = state_of(remote, blob);
    if (state == FILE_UNKNOWN)
        return reading_check(&remote->reading, err);
    if (state == FILE_CHANGED)
        return http_fail_stale(path, err);
    if (state != FILE_PRESENT)
        return FAIL(err, ENOENT, "cannot open '%s': the server has no such file", path);
    pthread_mutex_lock(&remote->reading.fetcher.lock);
    time_t mtime = blob->file.version.mtime ? blob->file.version.mtime : remote->opened;
    pthread_mutex_unlock(&remote->reading.fetcher.lock);
    struct stat like = {.st_mode = S_IFREG | 0444,
                        .st_size = (off_t)blob->blob.size,
                        .st_uid = geteuid(),
                        .st_gid = getegid(),
                        .st_mtim.tv_sec = mtime};
    *out = source_remote(arena, path, &blob->blob, &like);
    return 0;
}

/* The heads must all fit in the cache until they are read. */
void remote_prepare(Remote *remote, StrVec paths, bool heads)
{
    enum { SHORTEST_HEAD = 1024 };
    uint64_t len = MIN(MAX(CACHE_SIZE / 3 / MAX(paths.n, 1UL), SHORTEST_HEAD), HEAD_SIZE);
    Err err;
    for (size_t i = 0; i < paths.n; i++) {
        RemoteBlob *blob = file_at(remote, paths.at[i].at);
        int rc = heads || is_unlisted(list(remote, path_folder(remote->arena, paths.at[i].at)))
                     ? reading_start_head(blob, heads ? len : SHORTEST_HEAD, &err)
                     : 0;
        reading_keep_failure(&remote->reading, rc, &err);
    }
}

const char *remote_denial(Remote *remote)
{
    const char *why = NULL;
    pthread_mutex_lock(&remote->reading.fetcher.lock);
    for (size_t i = 0; i < remote->files.n && !why; i++) {
        const RemoteFile *file = &remote->files.at[i]->file;
        why = file->state == FILE_DENIED && !is_named(remote, file->address) ? file->why : NULL;
    }
    pthread_mutex_unlock(&remote->reading.fetcher.lock);
    return why;
}

static int explain_absence(Remote *r, int rc, Err *err)
{
    const RemoteBlob *named = map_get(&r->file_at, str(r->site.named));
    const Folder *as_folder = map_get(&r->folders, str(r->site.named)),
                 *parent = map_get(&r->folders, str(path_folder(r->arena, r->site.named)));
    const char *denial = remote_denial(r);
    if (rc == -ENOENT && named && named->file.why && !(parent && parent->has_entries))
        return FAIL(err, ENOENT, "%s", named->file.why);
    if (rc == -ENOENT && as_folder && as_folder->rc == -ENOENT && !(named && named->file.why))
        return FAIL(err, ENOENT, "%s", as_folder->why);
    if (denial && (rc == -ENOENT || rc == -EBADMSG)) {
        Err missing = *err;
        return FAIL(err, EACCES, "%s; %s", missing.msg, denial);
    }
    return rc;
}

int remote_check(Remote *remote, int rc, Err *err)
{
    TRY(reading_check(&remote->reading, err));
    if (rc >= 0)
        return rc;
    /* No transfer is to change a file's state while this looks at it, and none will be needed. */
    fetcher_stop(&remote->reading.fetcher);
    return explain_absence(remote, rc, err);
}

const char *remote_end_loading(Remote *remote)
{
    const char *unwatched = NULL;
    pthread_mutex_lock(&remote->reading.fetcher.lock);
    remote->reading.is_loading = false;
    ahead_forget(&remote->reading.ahead);
    for (size_t i = 0; i < remote->files.n && !remote->site.is_frozen; i++) {
        const RemoteFile *file = &remote->files.at[i]->file;
        if (file->was_answered && file->version.size > HEAD_SIZE && !*file->version.etag &&
            !file->version.mtime)
            unwatched = file->address;
    }
    pthread_mutex_unlock(&remote->reading.fetcher.lock);
    return unwatched;
}
