#include "core/task/undo.h"

#include "core/base/path.h"
#include "core/base/workers.h"
#include "core/history/report.h"
#include "core/store/earlier.h"

#include <fcntl.h>
#include <sys/file.h>

/* Opening the store takes the lock, and finishes a commit that was cut off. Files that load as no
 * checkpoint, or as one that takes no edits, have their history all the same, since a conversion
 * may have replaced them. They get only the lock. */
static int open_for_undo(Store *store, const char *path, const StoreOptions *options,
                         const HistoryFolder *place, Err *err)
{
    int rc = store_open(store, path, options, err);
    if (store->model && (store->model->why_read_only || store->model->format->read_only)) {
        model_free(store->model);
        store->model = NULL;
    }
    bool loaded = store->model;
    store->history.place = *place;
    store->history.place.io = store->io;
    if (!loaded && (store->lock = open(place->main, O_RDONLY | O_CLOEXEC)) >= 0 &&
        flock(store->lock, LOCK_EX | LOCK_NB) < 0)
        rc = errno == EWOULDBLOCK ? -EBUSY : rc;
    else if (!loaded)
        return 0;
    if (rc == -EBUSY)
        return FAIL(err, EBUSY,
                    "'%s' is mounted for writing; name the mount's folder, or unmount it",
                    path_name(place->main));
    TRY(rc);
    return store->writable ? 0 : REFUSE(err, "'%s' cannot be written to", path_name(place->main));
}

static int take_step(Arena *arena, const char *path, const StoreOptions *options,
                     const HistoryFolder *place, Travel travel, size_t taken, Buf *report, Err *err)
{
    Store *store = NEW(arena, Store);
    Plan plan = {.arena = arena, .all_large = options->all_large};
    Intent intent = {.force = travel.force, .more = taken + 1 < travel.steps};
    store->lock = -1;
    store_close_with(arena, store);
    TRY(open_for_undo(store, path, options, place, err));
    Commit commit = {.io = store->io, .replacing = store->replacing};
    if (taken == 0)
        TRY(history_check_travel(arena, place, travel, err));
    TRY(history_plan(&store->history, travel.stack, store->model, &commit, &plan, &intent, err));
    sigset_t before = signals_block();
    int rc = history_commit(&store->history, store->model, &commit, &plan, &intent, err);
    signals_restore(&before);
    TRY(rc);
    report_travel(arena, &intent, report);
    return 0;
}

int undo_unmounted(Arena *arena, const char *path, const StoreOptions *options, Travel travel,
                   Buf *report, Err *err)
{
    HistoryFolder place;
    TRY(earlier_find(arena, path, options->program, &options->history, &place, err));
    for (size_t taken = 0; taken < travel.steps; taken++) {
        Arena *scratch = arena_child(arena);
        TRY(take_step(scratch, path, options, &place, travel, taken, report, err));
        arena_free(scratch);
    }
    return 0;
}
