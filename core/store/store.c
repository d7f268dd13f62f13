#include "core/store/store.h"

#include "core/base/clock.h"
#include "core/base/path.h"
#include "core/model/nest.h"
#include "core/store/hub.h"
#include "core/store/redirect.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* 'fusermount3 -u' returns while the daemon still saves its last edits, so the next writer waits
 * for the lock. These times are in milliseconds. */
enum { LOCK_PATIENCE = 1000, LOCK_RETRY = 50 };

typedef struct {
    Store *store;
    const char *path;
    const StoreOptions *options;
} Opening;

/* Root passes access() whatever the mode, but a mode with no write bit still asks for no writes. */
static bool may_write(const char *path)
{
    struct stat st;
    return stat(path, &st) < 0 ||
           ((st.st_mode & 0222) && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0);
}

/* A blob in a Hugging Face cache is named by its hash, and may be shared by several revisions. */
static bool is_cache_blob(Arena *arena, const char *real)
{
    const char *name = path_name(real);
    return strcmp(path_name(path_folder(arena, real)), "blobs") == 0 && strlen(name) >= 40 &&
           !name[strspn(name, "0123456789abcdef")];
}

static const char *why_read_only(Arena *arena, const Model *model)
{
    if (model->why_read_only)
        return model->why_read_only;
    for (size_t i = 0; i < model->sources.n; i++) {
        const Source *source = model->sources.at[i];
        const char *folder = path_folder(arena, source->real);
        if (is_cache_blob(arena, source->real))
            return arena_printf(arena, "'%s' is in a Hugging Face cache", path_name(source->path));
        if (!may_write(source->real) || !may_write(folder))
            return arena_printf(arena, "'%s' is not writable",
                                may_write(folder) ? source->real : folder);
    }
    return NULL;
}

/* The file is not opened a second time, which source_use() would take for another program. But NFS
 * gives an exclusive lock only on a file that is open for writing. */
static int take_lock(Store *store, Err *err)
{
    static const int modes[] = {O_RDONLY, O_RDWR};
    const char *main = store->model->main;
    const Source *source = store->model->parts.at[0]->source;
    int failure = EBADF;
    for (size_t i = 0; i < COUNT(modes) && failure == EBADF; i++) {
        if (store->lock >= 0)
            close(store->lock);
        store->lock = i == 0 && source && source->fd >= 0 ? fcntl(source->fd, F_DUPFD_CLOEXEC, 0)
                                                          : open(main, modes[i] | O_CLOEXEC);
        failure = store->lock < 0 || flock(store->lock, LOCK_EX | LOCK_NB) < 0 ? errno : 0;
    }
    if (failure == EWOULDBLOCK)
        return FAIL(err, EBUSY, "'%s' is already mounted for writing; unmount that, or use -o ro",
                    path_name(main));
    /* A main file that is missing was moved aside by a commit, whose journal has a lock of its own.
     */
    errno = failure;
    return failure && failure != ENOENT
               ? FAIL_ERRNO(err, "cannot lock '%s' (-o ro needs no lock)", main)
               : 0;
}

/* Gives 1 if the lock had to be waited for, in which case its holder may have changed the files. */
static int wait_for_lock(Store *store, int64_t deadline, Err *err)
{
    int rc, waited = 0;
    while ((rc = take_lock(store, err)) == -EBUSY && clock_steady() < deadline) {
        usleep(LOCK_RETRY * 1000);
        waited = 1;
    }
    return rc < 0 ? rc : waited;
}

/* Gives 1 if there was a journal. */
static int recover(Store *store, Err *err)
{
    Model *model = store->model;
    for (size_t i = 0; i < model->disk->journals.n; i++) {
        const FoundJournal *found = model->disk->journals.at[i];
        static const char *const done[] = {
            [JOURNAL_VOID] = "dropped a commit that was cut off before it began",
            [JOURNAL_DUE] = "finished a commit that was cut off",
            [JOURNAL_FOREIGN] = "renamed another checkpoint's journal to end in '.unused'",
        };
        if (!model_owns_journal(model, found))
            continue;
        TRY(replay_recover(&store->arena, store->io, &found->recovery, err));
        if (found->recovery.state == JOURNAL_DUE)
            history_recover(&store->history);
        PUSH(&store->arena, &store->notices, done[found->recovery.state]);
        return 1;
    }
    for (size_t i = 0; i < model->sources.n; i++)
        if (model->sources.at[i]->stand_in)
            return FAIL(
                err, EBUSY,
                "'%s' is part of an unfinished commit to another checkpoint; mount that one first",
                model->sources.at[i]->path);
    return 0;
}

static void remove_debris(Store *store)
{
    Err ignored;
    for (size_t i = 0; i < store->model->sources.n; i++) {
        const Source *source = store->model->sources.at[i];
        io_remove(store->io, arena_printf(&store->arena, "%s" NEW_SUFFIX, source->real), &ignored);
        if (source == store->model->keystone)
            io_remove(store->io, arena_printf(&store->arena, "%s" OLD_SUFFIX, source->real),
                      &ignored);
    }
}

static void find_history(Store *store, const StoreOptions *options)
{
    const char *main = arena_str(&store->arena, str(store->model->main)).at;
    store->history.place = history_folder_of(&store->arena, store->io, main, &options->history);
}

/* The companions are copied by the first commit. The user is told now which of them will not be. */
static int prepare_output_folder(Store *store, const char *output, Err *err)
{
    const Model *model = store->model;
    Export report = {.arena = &store->arena};
    if (!model->sources.n || !path_below(output, model->sources.at[0]->real))
        return 0;
    store->output_folder = arena_str(&store->arena, str(output)).at;
    TRY(hub_check_rivals(&store->arena, output, path_name(model->main), false, err));
    TRY(hub_copy_companions(&store->arena, store->input,
                            (CompanionCopy){.folder = store->output_folder}, &report, err));
    for (size_t i = 0; i < report.remarks.n; i++)
        PUSH(&store->arena, &store->notices, report.remarks.at[i]);
    return 0;
}

static int note_read_only(Store *store, const StoreOptions *options, Err *err)
{
    const char *notice = arena_printf(
        &store->arena, "%s, so it is read-only; 'ckptfs convert' makes a copy that takes edits",
        store->model->format->read_only);
    PUSH(&store->arena, &store->notices, notice);
    return options->output ? REFUSE(err, "%s", notice) : 0;
}

static int open_guarded(void *context, Err *err)
{
    const Opening *o = context;
    Store *store = o->store;
    int64_t deadline = 0;
    /* A recovery changes the files, and so may a mount that is ending, so they are loaded again. */
    for (int recovered = 1; recovered;) {
        model_free(store->model);
        TRY(model_open_with(o->path, o->options->program, &o->options->history, &store->model,
                            err));
        find_history(store, o->options);
        if (o->options->read_only || (store->model->past && !o->options->output))
            return 0;
        if (store->model->format->read_only)
            return note_read_only(store, o->options, err);
        if (o->options->output) {
            store->writable = true;
            store->input = store->model;
            store->model = NULL;
            TRY(model_redirect(&store->arena, store->input, o->options->output, &store->model,
                               err));
            TRY(prepare_output_folder(store, path_real(&store->arena, o->options->output), err));
            find_history(store, o->options);
            return 0;
        }
        const char *reason = why_read_only(&store->arena, store->model);
        if (reason) {
            PUSH(&store->arena, &store->notices,
                 arena_printf(
                     &store->arena,
                     "%s, so the mount is read-only; -o output=PATH commits edits to a copy",
                     reason));
            return 0;
        }
        deadline = deadline ? deadline : clock_steady() + LOCK_PATIENCE;
        int rc = wait_for_lock(store, deadline, err);
        rc = rc ? rc : store_check(store, err);
        if (rc > 0 || (rc == -ESTALE && clock_steady() < deadline))
            continue;
        TRY(rc);
        TRY(recovered = recover(store, err));
    }
    remove_debris(store);
    store->writable = true;
    /* What was loaded must be durable too, since writing the same bytes again commits nothing. */
    return io_sync_folder(
        store->io, path_folder(&store->arena, journal_path(&store->arena, store->model->main)),
        err);
}

static int open_and_nest(void *context, Err *err)
{
    const Opening *o = context;
    TRY(open_guarded(context, err));
    return o->options->nest ? model_nest(&o->store->model, err) : 0;
}

int store_open(Store *store, const char *path, const StoreOptions *options, Err *err)
{
    *store = (Store){.io = options->io ? options->io : &io_system,
                     .replacing = options->replacing,
                     .all_large = options->all_large,
                     .lock = -1};
    return arena_guard(open_and_nest, &(Opening){store, path, options}, err);
}

void store_close(Store *store)
{
    history_end_step(&store->history);
    model_free(store->model);
    model_free(store->input);
    if (store->lock >= 0)
        close(store->lock);
    arena_free(&store->arena);
    *store = (Store){.lock = -1};
}

int store_check_whole(const Store *store, Err *err)
{
    if (store->unfinished)
        return FAIL(err, EIO,
                    "an earlier commit failed midway; end this mount with 'fusermount3 -u', and "
                    "the next mount finishes the commit");
    return 0;
}

int store_check(const Store *store, Err *err)
{
    const Model *model = store->input ? store->input : store->model;
    for (size_t i = 0; i < model->sources.n; i++)
        TRY(source_check(model->sources.at[i], err));
    return 0;
}

int store_check_tensor(const Store *store, const Tensor *tensor, Err *err)
{
    const Model *model = store->input ? store->input : store->model;
    Source *source = tensor ? source_beneath(blob_whole(tensor->storage->blob)) : NULL;
    if (!source)
        source = model->parts.at[tensor ? tensor->storage->part->index : 0]->source;
    source = source ? source : model->keystone;
    return source ? source_check(source, err) : 0;
}

static void close_store(void *store)
{
    store_close(store);
}

void store_close_with(Arena *arena, Store *store)
{
    arena_defer(arena, close_store, store);
}
