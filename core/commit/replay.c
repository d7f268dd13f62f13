#include "core/commit/replay.h"

#include <sys/file.h>
#include <unistd.h>

/* Whether a file is there, or the failure that keeps us from knowing. */
static int exists(const char *path, Err *err)
{
    struct stat st;
    if (lstat(path, &st) == 0)
        return 1;
    return errno == ENOENT ? 0 : FAIL_ERRNO(err, "cannot look at '%s'", path);
}

/* The witness's sync makes these bytes durable too. Network storage tells of a full disk when the
 * file is closed. */
int replay_extend(const Io *io, const Journal *journal, Err *err)
{
    EACH (const JournalFile, file, journal->files) {
        Output out;
        if (!file->extension.len)
            continue;
        int rc = output_open(&out, io, file->path, err);
        if (rc == 0)
            rc = output_span(&out, file->extension, file->size_before, err);
        TRY(output_close(&out, rc, err));
    }
    return 0;
}

static int shorten(const Io *io, const char *path, uint64_t size, Err *err)
{
    Output out;
    int rc = output_open(&out, io, path, err);
    if (rc == 0)
        rc = output_truncate(&out, size, err);
    return output_close(&out, rc == 0 ? output_sync(&out, err) : rc, err);
}

int replay_retract(const Io *io, const Journal *journal, Err *err)
{
    EACH (const JournalFile, file, journal->files)
        if (file->extension.len)
            TRY(shorten(io, file->path, file->size_before, err));
    return 0;
}

/* Writes the bytes of a file's patches from number `from` up to number `to`, and syncs them. */
static int write_patches(const Io *io, const JournalFile *file, uint64_t from, uint64_t to,
                         Err *err)
{
    Output out = {.fd = -1};
    uint64_t count = 0;
    int rc = 0;
    for (size_t i = 0; i < file->patches.n && count < to && rc == 0; i++) {
        const Patch *patch = &file->patches.at[i];
        uint64_t skip = from > count ? from - count : 0, end = MIN(patch->bytes.len, to - count);
        count += patch->bytes.len;
        if (skip < end && out.fd < 0)
            rc = output_open(&out, io, file->path, err);
        if (skip < end && rc == 0)
            rc = output_span(&out, (Span){patch->bytes.blob, patch->bytes.off + skip, end - skip},
                             patch->off + skip, err);
    }
    if (rc == 0 && out.fd >= 0)
        rc = output_sync(&out, err);
    return output_close(&out, rc, err);
}

static int apply_patches(const Io *io, const Journal *journal, Err *err)
{
    for (size_t i = 0; i < journal->files.n; i++)
        TRY(write_patches(io, &journal->files.at[i], 0, WITNESS_SIZE, err));
    for (size_t i = 0; i < journal->files.n; i++)
        TRY(write_patches(io, &journal->files.at[i], WITNESS_SIZE, UINT64_MAX, err));
    EACH (const JournalFile, file, journal->files)
        if (file->size_after < file->size_before)
            TRY(shorten(io, file->path, file->size_after, err));
    return 0;
}

int replay_sync_folders(const Io *io, const Journal *journal, Err *err)
{
    for (size_t i = 0; i < journal->files.n; i++)
        if (i == 0 || strcmp(journal->files.at[i].folder, journal->files.at[i - 1].folder) != 0)
            TRY(io_sync_folder(io, journal->files.at[i].folder, err));
    return 0;
}

static int rename_if_there(const Io *io, const char *from, const char *to, Err *err)
{
    int there = exists(from, err);
    return there > 0 ? io_rename(io, from, to, err) : there;
}

static int move_aside(const Io *io, const JournalFile *keystone, Err *err)
{
    int waiting = keystone->action == ACTION_KEEP || keystone->action == ACTION_REMOVE
                      ? 1
                      : exists(keystone->new_path, err);
    if (waiting <= 0)
        return waiting;
    TRY(rename_if_there(io, keystone->path, keystone->old_path, err));
    return io_sync_folder(io, keystone->folder, err);
}

static int apply_renames(const Io *io, const Journal *journal, Err *err)
{
    const JournalFile *keystone = NULL;
    for (size_t i = 0; i < journal->files.n; i++)
        if (journal->files.at[i].keystone)
            keystone = &journal->files.at[i];
    if (keystone)
        TRY(move_aside(io, keystone, err));
    for (size_t i = 0; i < journal->files.n; i++) {
        const JournalFile *file = &journal->files.at[i];
        if (file != keystone)
            TRY(file->action == ACTION_REMOVE
                    ? io_remove(io, file->path, err)
                    : rename_if_there(io, file->new_path, file->path, err));
    }
    TRY(replay_sync_folders(io, journal, err));
    if (!keystone)
        return 0;
    TRY(rename_if_there(io,
                        keystone->action == ACTION_KEEP ? keystone->old_path : keystone->new_path,
                        keystone->path, err));
    TRY(io_sync_folder(io, keystone->folder, err));
    return io_remove(io, keystone->old_path, err);
}

int replay_apply(const Io *io, const Journal *journal, Err *err)
{
    bool patch = journal->files.n && journal->files.at[0].action == ACTION_PATCH;
    return patch ? apply_patches(io, journal, err) : apply_renames(io, journal, err);
}

int replay_retire(const Io *io, const Journal *journal, Err *err)
{
    TRY(io_remove(io, journal->path, err));
    return io_sync_folder(io, journal->folder, err);
}

/* The file with the size that it is to have, or NULL if it has none that its commit could leave. */
static Blob *resized(Arena *arena, const JournalFile *file, Blob *now)
{
    uint64_t common = MIN(file->size_before, file->size_after);
    if (!journal_resizes(file))
        return now;
    if (now->size < common || now->size > MAX(file->size_before, file->size_after))
        return NULL;
    Rope *rope = rope_new(arena);
    rope_add(rope, (Span){now, 0, common});
    rope_add(rope, file->extension);
    return &rope->blob;
}

/* The examine functions give 1 if the file is the journal's, 0 if it is not, or a failure. */

static int examine_patch(Arena *arena, const JournalFile *file, Outcome *outcome, bool *begun,
                         Err *err)
{
    Source *source;
    Patches patches = file->patches;
    uint64_t stamp, seen = 0;
    int rc = source_open(arena, file->path, &source, err);
    if (rc < 0)
        return rc == -ENOENT ? 0 : rc;
    outcome->st = source->seen;
    Blob *base = resized(arena, file, &source->blob);
    if (!base || blob_patched(arena, base, &patches, &outcome->content, err) < 0)
        return 0;
    *begun |= file->extension.len && source->blob.size > file->size_before;
    TRY(journal_stamp(outcome->content, NULL, &stamp, err));
    for (size_t i = 0; i < patches.n && seen < WITNESS_SIZE; i++) {
        size_t len = MIN(patches.at[i].bytes.len, WITNESS_SIZE - seen);
        Str old, now, new;
        TRY(blob_load(arena, (Span){file->witness, seen, len}, &old, err));
        TRY(blob_load(arena, (Span){&source->blob, patches.at[i].off, len}, &now, err));
        TRY(blob_load(arena, (Span){outcome->content, patches.at[i].off, len}, &new, err));
        for (size_t k = 0; k < len; k++)
            if (now.at[k] != old.at[k] && now.at[k] != new.at[k])
                return 0;
        *begun |= !str_eq(now, old);
        seen += len;
    }
    return stamp == file->stamp_after;
}

typedef enum { MISSING, BEFORE, AFTER, OTHER } Version;

static int version_at(Arena *arena, const JournalFile *file, const char *path, Err *err)
{
    uint64_t stamp;
    int rc = journal_stamp_file(arena, path, &stamp, err);
    if (rc < 0)
        return rc == -ENOENT ? MISSING : rc;
    return stamp == file->stamp_after ? AFTER : stamp == file->stamp_before ? BEFORE : OTHER;
}

static int examine_rename(Arena *arena, const JournalFile *file, Outcome *outcome, Err *err)
{
    const char *waiting = file->action == ACTION_KEEP ? file->old_path : file->new_path;
    int in_place = version_at(arena, file, file->path, err);
    TRY(in_place);
    if (file->action == ACTION_REMOVE)
        return in_place == BEFORE || in_place == MISSING;
    int to_come = version_at(arena, file, waiting, err);
    TRY(to_come);
    bool may_be_missing = file->keystone || file->action == ACTION_CREATE;
    bool fits = to_come == MISSING ? in_place == AFTER
                                   : to_come == AFTER && in_place != OTHER &&
                                         (in_place != MISSING || may_be_missing);
    if (!fits)
        return 0;
    Source *source;
    TRY(source_open(arena, to_come == MISSING ? file->path : waiting, &source, err));
    outcome->content = &source->blob;
    outcome->st = source->seen;
    return 1;
}

int replay_examine(Arena *arena, const char *path, Recovery *out, Err *err)
{
    struct stat st;
    *out = (Recovery){.journal = journal_new(arena, path), .state = JOURNAL_VOID};
    if (lstat(path, &st) == 0 && !S_ISREG(st.st_mode))
        return 0;
    int rc = journal_read(arena, path, &out->journal, err);
    if (rc < 0)
        return rc == -EBADMSG || rc == -ENOENT ? 0 : rc;
    bool begun = false;
    uid_t author = out->journal->source->seen.st_uid;
    for (size_t i = 0; i < out->journal->files.n; i++) {
        const JournalFile *file = &out->journal->files.at[i];
        Outcome outcome = {.path = file->path};
        begun |= file->action != ACTION_PATCH;
        rc = file->action == ACTION_PATCH ? examine_patch(arena, file, &outcome, &begun, err)
                                          : examine_rename(arena, file, &outcome, err);
        TRY(rc);
        if (rc == 0) {
            out->state = JOURNAL_FOREIGN;
            return 0;
        }
        /* Carrying out a stranger's journal would lend them our right to write. */
        if (author != 0 && author != geteuid() && stat(file->path, &st) == 0 && st.st_uid != author)
            return FAIL(
                err, EPERM,
                "'%s' belongs to another user, who must mount the checkpoint to finish that commit",
                path);
        PUSH(arena, &out->outcomes, outcome);
    }
    out->state = begun ? JOURNAL_DUE : JOURNAL_VOID;
    return 0;
}

int replay_recover(Arena *arena, const Io *io, const Recovery *recovery, Err *err)
{
    const Journal *journal = recovery->journal;
    TRY(journal->source ? source_pin(journal->source, err) : 0);
    if (journal->source && flock(journal->source->fd, LOCK_SH | LOCK_NB) < 0 &&
        errno == EWOULDBLOCK)
        return FAIL(err, EBUSY, "another ckptfs is committing to this checkpoint");
    if (recovery->state == JOURNAL_FOREIGN) {
        const char *aside = arena_printf(arena, "%s.unused", journal->path);
        for (int n = 2; access(aside, F_OK) == 0; n++)
            aside = arena_printf(arena, "%s.unused.%d", journal->path, n);
        return io_rename(io, journal->path, aside, err);
    }
    if (recovery->state == JOURNAL_DUE) {
        /* A writer that was killed may have left the journal only in the cache. */
        Output out;
        int rc = output_open(&out, io, journal->path, err);
        TRY(output_close(&out, rc == 0 ? output_sync(&out, err) : rc, err));
        TRY(io_sync_folder(io, journal->folder, err));
        TRY(replay_extend(io, journal, err));
        TRY(replay_apply(io, journal, err));
    }
    return replay_retire(io, journal, err);
}
