#include "core/commit/commit.h"

#include "core/base/path.h"
#include "core/blob/background.h"
#include "core/commit/replay.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Past its first difference, a piece this long is taken to differ without being compared. */
enum { LONG_PIECE = CHUNK };

static int patch_piece(Arena *arena, PlanFile *file, Range piece, Err *err)
{
    size_t before = file->patches.n;
    while (piece.start < piece.end && file->patches.n == before) {
        Range step = {piece.start, MIN(piece.end, piece.start + LONG_PIECE)};
        TRY(patches_between(arena, &file->old->blob, file->content, step, &file->patches, err));
        piece.start = step.end;
    }
    if (piece.start < piece.end)
        PUSH(arena, &file->patches,
             (Patch){piece.start, {file->content, piece.start, piece.end - piece.start}});
    return 0;
}

/* Gives 1 and the file's patches if none of its bytes move, else 0. A patch is written twice, so it
 * changes a file's size only where that is still less work than a new file. */
static int find_patches(const Plan *plan, PlanFile *file, Err *err)
{
    VEC(Range) literal = {0};
    if (!plan_file_exists(file) || !file->content)
        return 0;
    uint64_t before = file->old->blob.size, after = file->content->size, written = 0;
    if (before != after && !plan_is_large(plan, MAX(before, after)))
        return 0;
    for (uint64_t at = 0; at < after;) {
        Span leaf = blob_resolve((Span){file->content, at, after - at});
        if (leaf.blob->ops->literal)
            PUSH(plan->arena, &literal, (Range){at, MIN(at + leaf.len, before)});
        else if (leaf.blob != &file->old->blob || leaf.off != at)
            return 0;
        written += leaf.blob->ops->literal ? leaf.len : 0;
        at += leaf.len;
    }
    if (before != after && written > after / 2)
        return 0;
    for (size_t i = 0; i < literal.n; i++)
        TRY(patch_piece(plan->arena, file, literal.at[i], err));
    /* With no patch, there would be no witness. */
    return before == after || file->patches.n;
}

static int check_names_free(const Plan *plan, Err *err)
{
    struct stat st;
    for (size_t i = 0; i < plan->files.n; i++)
        if (!plan_file_exists(&plan->files.at[i]) && lstat(plan->files.at[i].path, &st) == 0)
            return FAIL(err, EEXIST, "'%s' already exists", plan->files.at[i].path);
    return 0;
}

int commit_prepare(Commit *commit, Plan *plan, Err *err)
{
    size_t kept = 0;
    commit->replaced = commit->replacing == REPLACE_ALWAYS;
    for (size_t i = 0; i < plan->files.n; i++) {
        PlanFile file = plan->files.at[i];
        int in_place = find_patches(plan, &file, err);
        TRY(in_place);
        if (in_place && file.patches.n == 0)
            continue;
        /* A patch would reach the file's other names too, and a torn keystone loads as nothing. */
        commit->replaced |= !in_place || (file.old == plan->keystone && !plan->patch_keystone) ||
                            source_stat(file.old).st_nlink > 1;
        plan->files.at[kept++] = file;
    }
    plan->files.n = kept;
    return check_names_free(plan, err);
}

static int check_unchanged(const Plan *plan, Err *err)
{
    for (size_t i = 0; i < plan->files.n; i++)
        if (plan_file_exists(&plan->files.at[i]))
            TRY(source_check(plan->files.at[i].old, err));
    TRY(check_names_free(plan, err));
    return plan->keystone ? source_check(plan->keystone, err) : 0;
}

static void begin_changes(Commit *commit, const Plan *plan)
{
    commit->unfinished = true;
    for (size_t i = 0; i < plan->files.n; i++)
        if (plan->files.at[i].old)
            source_begin_commit(plan->files.at[i].old);
    if (plan->keystone)
        source_begin_commit(plan->keystone);
}

/* Reverses begin_changes(), after a failure that has left the checkpoint as it was. */
static void end_changes(Commit *commit, const Plan *plan)
{
    commit->unfinished = false;
    for (size_t i = 0; i < plan->files.n; i++)
        if (plan->files.at[i].old)
            source_end_commit(plan->files.at[i].old);
    if (plan->keystone)
        source_end_commit(plan->keystone);
}

/* A file that cannot grow is cut back, as other loaders would refuse it until it had. */
static int extend(Commit *commit, const Plan *plan, const Journal *journal, Err *err)
{
    Err ignored;
    int rc = replay_extend(commit->io, journal, err);
    if (rc < 0 && replay_retract(commit->io, journal, &ignored) == 0 &&
        replay_retire(commit->io, journal, &ignored) == 0) {
        end_changes(commit, plan);
        commit->retracted = true;
    }
    return rc;
}

static int run_journal(Commit *commit, const Plan *plan, const Journal *journal, Err *err)
{
    Output out = {.fd = -1};
    Err ignored;
    int rc = journal_write(plan->arena, journal, commit->io, &out, err);
    if (rc == 0)
        rc = output_sync(&out, err);
    if (rc == 0)
        rc = io_sync_folder(commit->io, journal->folder, err);
    if (rc == 0)
        rc = check_unchanged(plan, err);
    if (rc < 0) {
        output_close(&out, rc, &ignored);
        /* The journal must not outlast the new files, which are removed next. */
        replay_retire(commit->io, journal, &ignored);
        return rc;
    }
    begin_changes(commit, plan);
    rc = extend(commit, plan, journal, err);
    TRY(output_close(&out, rc < 0 ? rc : replay_apply(commit->io, journal, err), err));
    /* While it is open, removing it does not wait for its blocks to be freed. */
    int kept = open(journal->path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    rc = replay_retire(commit->io, journal, err);
    background_close(kept);
    return rc;
}

/* Object storage takes no write in place, which is better learnt now than after the journal. */
static int check_patchable(Commit *commit, const Plan *plan, Err *err)
{
    for (size_t i = 0; i < plan->files.n && !commit->replaced; i++) {
        Output out;
        int rc =
            output_close(&out, output_open(&out, commit->io, plan->files.at[i].path, err), err);
        commit->replaced = rc == -EPERM || rc == -ENOTSUP;
        TRY(commit->replaced ? 0 : rc);
    }
    return 0;
}

static int add_patched_file(const Plan *plan, const PlanFile *file, Journal *journal, Err *err)
{
    JournalFile *entry = journal_add(plan->arena, journal, file->path, ACTION_PATCH);
    Rope *witness = rope_new(plan->arena);
    uint64_t before = file->old->blob.size, after = file->content->size;
    EACH (const Patch, each, file->patches)
        rope_add(witness, (Span){&file->old->blob, each->off,
                                 MIN(each->bytes.len, WITNESS_SIZE - witness->blob.size)});
    entry->patches = file->patches;
    entry->witness = &witness->blob;
    if (before != after) {
        entry->size_before = before;
        entry->size_after = after;
        entry->extension = (Span){file->content, before, after - MIN(before, after)};
    }
    return journal_stamp(file->content, NULL, &entry->stamp_after, err);
}

/* Marks the bytes of the old file that may come to hold something other than the old model has
 * there. */
static int condemn(const PlanFile *file, Err *err)
{
    Ranges doomed = {0};
    int rc = 0;
    EACH (const Patch, each, file->patches)
        rc = rc < 0 ? rc : ranges_add(&doomed, each->off, each->off + each->bytes.len, err);
    rc = rc < 0 ? rc : ranges_add(&doomed, file->content->size, UINT64_MAX, err);
    source_condemn(file->old, doomed);
    return rc;
}

static int patch(Commit *commit, const Plan *plan, Journal *journal, Err *err)
{
    EACH (const PlanFile, file, plan->files) {
        TRY(add_patched_file(plan, file, journal, err));
        TRY(plan->moves_items ? condemn(file, err) : 0);
    }
    return run_journal(commit, plan, journal, err);
}

static int copy_xattrs(int from, const Output *to, Err *err)
{
    char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    /* The folder's default ACL must not let in anyone whom the old file kept out. */
    fremovexattr(to->fd, "system.posix_acl_access");
    ssize_t len = flistxattr(from, names, sizeof names);
    for (const char *name = names; name < names + MAX(len, 0); name += strlen(name) + 1) {
        ssize_t n = fgetxattr(from, name, value, sizeof value);
        bool assigned_by_system = str_starts(str(name), "security.");
        if ((n < 0 || fsetxattr(to->fd, name, value, (size_t)n, 0) < 0) && !assigned_by_system)
            return FAIL_ERRNO(err, "cannot give '%s' the xattr '%s'", to->path, name);
    }
    return 0;
}

static int copy_attributes(Source *old, const Output *out, Err *err)
{
    struct stat was = source_stat(old), is;
    if (fstat(out->fd, &is) < 0)
        return FAIL_ERRNO(err, "cannot look at '%s'", out->path);
    if ((is.st_uid != was.st_uid || is.st_gid != was.st_gid) &&
        fchown(out->fd, was.st_uid, was.st_gid) < 0)
        return FAIL_ERRNO(err, "cannot keep the owner of '%s' (-o output= writes a copy)",
                          old->real);
    TRY(copy_xattrs(old->fd, out, err));
    if (is.st_mode != was.st_mode && fchmod(out->fd, was.st_mode & ALLPERMS) < 0)
        return FAIL_ERRNO(err, "cannot keep the mode of '%s'", old->real);
    return 0;
}

static int write_new_file(const Commit *commit, const Plan *plan, PlanFile *file,
                          const JournalFile *entry, Err *err)
{
    Output out;
    bool exists = plan_file_exists(file);
    if (!exists)
        TRY(io_make_folders(commit->io, entry->folder, err));
    int rc = output_create(&out, commit->io, entry->new_path, exists ? 0600 : plan->new_mode, err);
    if (rc == 0)
        rc = output_span(&out, blob_whole(file->content), 0, err);
    if (rc == 0 && exists)
        rc = copy_attributes(file->old, &out, err);
    if (rc == 0)
        rc = output_sync(&out, err);
    TRY(output_close(&out, rc, err));
    /* Locked before it has its name, so that no second writer gets in between. */
    file->fd = open(entry->new_path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (file->fd < 0)
        return FAIL_ERRNO(err, "cannot open '%s'", entry->new_path);
    flock(file->fd, LOCK_EX | LOCK_NB);
    return 0;
}

static int install_one(Commit *commit, const Plan *plan, const JournalFile *entry, Err *err)
{
    TRY(check_unchanged(plan, err));
    begin_changes(commit, plan);
    int rc = io_rename(commit->io, entry->new_path, entry->path, err);
    if (rc == 0)
        return io_sync_folder(commit->io, entry->folder, err);
    end_changes(commit, plan);
    return rc;
}

static int install_several(Commit *commit, const Plan *plan, Journal *journal, Err *err)
{
    bool has_keystone = false;
    for (size_t i = 0; i < journal->files.n; i++)
        has_keystone |= journal->files.at[i].keystone;
    if (plan->keystone && !has_keystone)
        journal_add(plan->arena, journal, plan->keystone->real, ACTION_KEEP)->keystone = true;
    for (size_t i = 0; i < journal->files.n; i++) {
        JournalFile *entry = &journal->files.at[i];
        if (entry->action != ACTION_CREATE)
            TRY(journal_stamp_file(plan->arena, entry->path, &entry->stamp_before, err));
        if (entry->action != ACTION_REMOVE)
            TRY(journal_stamp_file(plan->arena,
                                   entry->action == ACTION_KEEP ? entry->path : entry->new_path,
                                   &entry->stamp_after, err));
    }
    TRY(replay_sync_folders(commit->io, journal, err));
    return run_journal(commit, plan, journal, err);
}

static int replace(Commit *commit, Plan *plan, Journal *journal, Err *err)
{
    int rc = plan->keystone ? source_pin(plan->keystone, err) : 0;
    /* The room that the last replaced file took may be needed. */
    background_wait();
    for (size_t i = 0; i < plan->files.n && rc == 0; i++) {
        PlanFile *file = &plan->files.at[i];
        Action action = !file->content           ? ACTION_REMOVE
                        : plan_file_exists(file) ? ACTION_REPLACE
                                                 : ACTION_CREATE;
        JournalFile *entry = journal_add(plan->arena, journal, file->path, action);
        entry->keystone = file->old && file->old == plan->keystone;
        rc = file->old ? source_pin(file->old, err) : 0;
        if (rc == 0 && file->content)
            rc = write_new_file(commit, plan, file, entry, err);
    }
    if (rc == 0 && plan->files.n == 1 && plan->files.at[0].content)
        rc = install_one(commit, plan, journal->files.at, err);
    else if (rc == 0)
        rc = install_several(commit, plan, journal, err);
    Err ignored;
    for (size_t i = 0; rc < 0 && !commit->unfinished && i < journal->files.n; i++)
        io_remove(commit->io, journal->files.at[i].new_path, &ignored);
    return rc;
}

static void close_new_file(void *file)
{
    int *fd = &((PlanFile *)file)->fd;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static bool has_room_for_copies(const Plan *plan)
{
    struct statvfs disk;
    uint64_t needed = 0;
    background_wait();
    for (size_t i = 0; i < plan->files.n; i++)
        needed += plan->files.at[i].content->size;
    return statvfs(plan->files.at[0].path, &disk) < 0 || needed <= disk.f_bavail * disk.f_frsize;
}

/* A program that has a file mapped would see a patch. Returns 1 if the files have been replaced for
 * its sake, and 0 if they are to be patched. */
static int spare_readers(Commit *commit, Plan *plan, Err *err)
{
    const char *used = NULL;
    for (size_t i = 0; i < plan->files.n && !used; i++) {
        const char *name = path_name(plan->files.at[i].path);
        SourceUse use = source_use(plan->files.at[i].old);
        used = use == USED_BY_OTHERS ? name : NULL;
        if (use == USE_UNKNOWN)
            commit->remark = arena_printf(plan->arena,
                                          "'%s' was patched in place, as ckptfs cannot tell here "
                                          "whether another program uses it",
                                          name);
    }
    if (!used)
        return 0;
    int rc = has_room_for_copies(plan)
                 ? replace(commit, plan, journal_new(plan->arena, commit->journal), err)
                 : FAIL(err, ENOSPC, "there is no room for a copy");
    if (rc < 0 &&
        (commit->unfinished || (rc != -ENOSPC && rc != -EDQUOT && rc != -EPERM && rc != -EMFILE)))
        return rc;
    for (size_t i = 0; rc < 0 && i < plan->files.n; i++)
        close_new_file(&plan->files.at[i]);
    commit->remark = arena_printf(plan->arena, "another program has '%s' open, %s%s", used,
                                  rc == 0 ? "so it was replaced and not patched"
                                          : "but it was patched in place: ",
                                  rc == 0 ? "" : err->msg);
    return commit->replaced = rc == 0;
}

int commit_run(Commit *commit, Plan *plan, Err *err)
{
    if (plan->files.n == 0)
        return 0;
    TRY(check_unchanged(plan, err));
    for (size_t i = 0; i < plan->files.n; i++)
        arena_defer(plan->arena, close_new_file, &plan->files.at[i]);
    Journal *journal = journal_new(plan->arena, commit->journal);
    TRY(check_patchable(commit, plan, err));
    int done = commit->replaced || commit->replacing == REPLACE_NEVER
                   ? 0
                   : spare_readers(commit, plan, err);
    int rc = done               ? done
             : commit->replaced ? replace(commit, plan, journal, err)
                                : patch(commit, plan, journal, err);
    commit->unfinished &= rc < 0;
    EACH (const PlanFile, file, plan->files) {
        if (rc < 0 && file->old && commit->unfinished)
            source_abandon_commit(file->old);
        else if (rc < 0 && file->old)
            source_condemn(file->old, (Ranges){0});
    }
    return MIN(rc, 0);
}
