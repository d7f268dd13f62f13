#include "core/history/history.h"

#include "core/base/path.h"
#include "core/commit/journal.h"
#include "core/history/budget.h"
#include "core/history/unsaved.h"

#include <fcntl.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum { LONGEST_PROBE = 4096 };

typedef struct {
    History *history;
    const HistoryFolder *place;
    const Model *model;
    Commit *commit;
    Plan *plan;
    Intent *intent;
    Arena *arena;
    Present present;
    Record record;
    bool joins;  /* the commit joins the open step */
    Stack stack; /* the stack on which the commit's step goes */
    KeptSteps dropped;
} Recording;

int history_plan(History *history, Stack stack, const Model *model, Commit *commit, Plan *plan,
                 Intent *intent, Err *err)
{
    history_end_step(history);
    intent->purpose = stack == UNDO ? TO_UNDO : TO_REDO;
    commit->journal = journal_path(plan->arena, history->place.main);
    TRY(past_plan(&history->place, stack, 1, model, plan, &intent->step, err));
    /* The file may be no checkpoint's main one, and then nobody would find its journal. */
    if (intent->step.facts.kind == STEP_CONVERTS)
        commit->replacing = REPLACE_ALWAYS;
    return commit_prepare(commit, plan, err);
}

static void mark_files(Recording *r)
{
    for (size_t i = 0; r->model && i < r->model->sources.n; i++)
        present_add(r->arena, &r->present, r->model->sources.at[i]->real);
    for (size_t i = 0; i < r->plan->files.n; i++)
        present_add(r->arena, &r->present, r->plan->files.at[i].path);
}

/* A history that no longer fits the checkpoint makes way for a new one. */
static int load_present(Recording *r, Err *err)
{
    const History *history = r->history;
    struct stat st;
    TRY(history_folder_make(r->arena, r->place, err));
    int rc = present_read(r->arena, r->place, &r->present, err);
    if (rc == 0)
        rc = present_check(&r->present, err);
    if (rc == 0 && history->state != STEP_OPEN &&
        past_catch_up(r->arena, r->place, &r->present, false))
        rc = present_write(r->arena, r->place, &r->present, err);
    r->joins = rc == 0 && history->state == STEP_OPEN && r->present.top[UNDO].id == history->id &&
               fstat(history->lock, &st) == 0 && st.st_nlink;
    if (rc == 0 || r->intent->purpose != TO_EDIT)
        return rc;
    present_forget(r->arena, r->place);
    r->present = (Present){0};
    mark_files(r);
    return present_write(r->arena, r->place, &r->present, err);
}

static void link_record(Recording *r)
{
    const Intent *intent = r->intent;
    Record *record = &r->record;
    Err ignored;
    r->stack = intent->purpose == TO_UNDO ? REDO : UNDO;
    Stack other = r->stack == UNDO ? REDO : UNDO;
    StepRef top = r->present.top[r->stack];
    record->serial = r->present.serial;
    record->below = r->joins ? r->history->below : top;
    record->top[r->stack] =
        r->joins ? (StepRef){top.id, top.commits + 1} : (StepRef){record->serial, 1};
    record->top[other] = intent->step.below;
    if (intent->purpose == TO_EDIT && r->present.top[REDO].commits)
        past_list(r->arena, r->place, REDO, SIZE_MAX, &r->dropped, &ignored);
    else if (intent->purpose != TO_EDIT)
        PUSH(r->arena, &r->dropped, intent->step);
}

static int describe_commit(void *recording, Err *err)
{
    Recording *r = recording;
    Record *record = &r->record;
    record->facts = r->intent->step.facts;
    TRY(delta_of_plan(r->plan, r->model, &record->delta, err));
    record->files = NEW_ARRAY(r->arena, RecordFile, record->delta.files.n);
    for (size_t i = 0; i < r->plan->files.n; i++) {
        const PlanFile *file = &r->plan->files.at[i];
        const Patch *first = file->patches.n ? file->patches.at : &(Patch){0};
        record->files[i].probe =
            (Range){first->off, first->off + MIN(first->bytes.len, (uint64_t)LONGEST_PROBE)};
        TRY(record_evidence(file->content, record->files[i].probe, &record->files[i].evidence,
                            err));
    }
    return 0;
}

static const char *step_path(const Recording *r)
{
    return history_step_path(r->arena, r->place, r->record.top[r->stack].id);
}

static void withdraw_record(const Recording *r)
{
    Err ignored;
    if (!r->joins)
        io_remove(r->place->io, step_path(r), &ignored);
    else if (truncate(step_path(r), (off_t)r->history->size) < 0)
        return; /* What lies past a step's last record is never read. */
}

static uint64_t redo_size(Arena *arena, const HistoryFolder *place)
{
    KeptSteps steps = {0};
    uint64_t size = 0;
    past_list(arena, place, REDO, SIZE_MAX, &steps, &(Err){0});
    EACH (const KeptStep, step, steps)
        size += step->size;
    return size;
}

/* The bytes of other steps that must not be evicted to make room for this one. */
static uint64_t kept_beside(const Recording *r)
{
    if (r->intent->purpose == TO_UNDO)
        return redo_size(r->arena, r->place);
    return r->record.facts.kind == STEP_EMPTIES ? budget_reserved(r->arena, r->place) : 0;
}

static int write_record(void *recording, Err *err)
{
    Recording *r = recording;
    const Io *io = r->place->io;
    Output out;
    TRY(load_present(r, err));
    link_record(r);
    record_measure(r->arena, r->place, &r->record);
    uint64_t off = r->joins ? r->history->size : 0, beside = off + kept_beside(r);
    if (!r->intent->copies)
        TRY(budget_check(r->place, beside + r->record.size, beside, err));
    int rc = r->joins ? output_open(&out, io, step_path(r), err)
                      : output_create(&out, io, step_path(r), 0600, err);
    if (rc == 0)
        rc = record_store(r->arena, r->place, &r->record, &out, off, err);
    rc = output_close(&out, rc == 0 ? output_sync(&out, err) : rc, err);
    if (rc == 0 && !r->joins)
        rc = io_sync_folder(io, r->place->folder, err);
    if (rc < 0)
        withdraw_record(r);
    return rc;
}

/* A hard link costs no room, and the commit then takes the file's old name away. */
static int copy_old_file(Recording *r, const DeltaFile *file, RecordFile *extra, Err *err)
{
    const Io *io = r->place->io;
    const char *below = path_below(r->place->base, file->path);
    const char *path =
        path_join(r->arena, r->intent->copies, below ? below : path_name(file->path));
    Blob *old = NULL;
    Output out;
    EACH (const Piece, piece, file->pieces)
        old = piece->lost ? piece->lost : old;
    if (!old)
        return 0;
    TRY(io_make_folders(io, path_folder(r->arena, path), err));
    if (link(file->path, path) < 0) {
        int rc = output_create(&out, io, path, file->mode, err);
        if (rc == 0)
            rc = output_span(&out, blob_whole(old), 0, err);
        TRY(output_close(&out, rc == 0 ? output_sync(&out, err) : rc, err));
    }
    extra->copy = path;
    TRY(io_sync_folder(io, path_folder(r->arena, path), err));
    return journal_stamp_file(r->arena, path, &extra->copy_stamp, err);
}

static int copy_old_files(Recording *r, Err *err)
{
    const char *main = r->model ? r->model->main : r->place->main;
    int rc = unsaved_make(r->arena, r->place, main, UNSAVED_BESIDE, &r->intent->copies, err);
    r->commit->replaced = true;
    for (size_t i = 0; rc == 0 && i < r->record.delta.files.n; i++)
        rc = copy_old_file(r, r->record.delta.files.at[i], &r->record.files[i], err);
    return rc < 0 ? FAIL_WITHIN(err, rc, "cannot keep the files that would be emptied") : 0;
}

static int refuse_unforced(Err *err)
{
    return FAIL_WITHIN(err, -EINVAL,
                       "this undo could not be redone, so give --force to do it anyway");
}

int history_check_travel(Arena *arena, const HistoryFolder *place, Travel travel, Err *err)
{
    uint64_t size;
    if (travel.steps == 1)
        return 0;
    TRY(past_measure(arena, place, travel.stack, travel.steps, &size, err));
    if (travel.stack == REDO || travel.force)
        return 0;
    uint64_t kept = redo_size(arena, place);
    return budget_check(place, kept + size, kept, err) < 0 ? refuse_unforced(err) : 0;
}

/* Returns 1 if there is a record, and 0 if the commit is to go ahead without one. */
static int record_commit(Recording *r, Err *err)
{
    Intent *intent = r->intent;
    bool empties = intent->step.facts.kind == STEP_EMPTIES && intent->purpose != TO_UNDO;
    if (!empties && (r->place->off || r->history->state == STEP_LOST))
        return 0;
    int rc = arena_guard(describe_commit, r, err);
    TRY(empties ? rc : 0);
    if (rc == 0)
        rc = arena_guard(write_record, r, err);
    if (rc < 0 && empties) {
        TRY(copy_old_files(r, err));
        rc = arena_guard(write_record, r, err);
    }
    if (rc == 0)
        return 1;
    if (intent->purpose == TO_UNDO && !intent->force)
        return refuse_unforced(err);
    intent->lost = r->place->off ? NULL : arena_str(r->arena, str(err->msg)).at;
    return 0;
}

static void close_step(History *history)
{
    if (history->state == STEP_OPEN)
        close(history->lock);
    history->state = STEP_NONE;
}

/* The copies that a step kept are the checkpoint's files again once it is undone. */
static void remove_dropped(const Recording *r)
{
    Err ignored;
    EACH (const KeptStep, step, r->dropped) {
        io_remove(r->place->io, history_step_path(r->arena, r->place, step->ref.id), &ignored);
        for (size_t i = 0; i < step->copies.n; i++) {
            const char *path = step->copies.at[i];
            if (strstr(path, ".unsaved") && unlink(path) == 0)
                while (strstr(path = path_folder(r->arena, path), ".unsaved") && rmdir(path) == 0)
                    continue;
        }
    }
}

static int count_record(void *recording, Err *err)
{
    Recording *r = recording;
    History *history = r->history;
    memcpy(r->present.top, r->record.top, sizeof r->present.top);
    mark_files(r);
    TRY(present_write(r->arena, r->place, &r->present, err));
    remove_dropped(r);
    if (r->joins) {
        history->size += r->record.size;
        return 0;
    }
    close_step(history);
    if ((history->lock = open(step_path(r), O_RDONLY | O_CLOEXEC)) < 0)
        return FAIL_ERRNO(err, "cannot open '%s'", step_path(r));
    flock(history->lock, LOCK_SH);
    history->state = STEP_OPEN;
    history->id = r->record.serial;
    history->below = r->record.below;
    history->size = r->record.size;
    return 0;
}

/* An undo that has no record ends only the steps that could be redone. */
static int count_loss(void *recording, Err *err)
{
    Recording *r = recording;
    close_step(r->history);
    r->history->state = STEP_LOST;
    if (r->intent->purpose == TO_UNDO && present_read(r->arena, r->place, &r->present, err) == 0) {
        r->present.top[UNDO] = r->intent->step.below;
        r->present.top[REDO] = (StepRef){0};
        if (present_write(r->arena, r->place, &r->present, err) == 0) {
            remove_dropped(r);
            return 0;
        }
    }
    present_forget(r->arena, r->place);
    return 0;
}

/* Taking the links to the old files away again changes their ctimes. */
static void withdraw_copies(Recording *r)
{
    Err ignored;
    bool fitted = present_read(r->arena, r->place, &r->present, &ignored) == 0 &&
                  present_check(&r->present, &ignored) == 0;
    folder_remove(r->intent->copies);
    r->intent->copies = NULL;
    if (fitted)
        present_write(r->arena, r->place, &r->present, &ignored);
}

int history_commit(History *history, const Model *model, Commit *commit, Plan *plan, Intent *intent,
                   Err *err)
{
    Recording r = {history, &history->place, model, commit, plan, intent, .arena = plan->arena};
    Err why;
    if (intent->purpose == TO_EDIT) {
        if (!plan->files.n || summary_is_empty(&intent->step.facts.summary))
            return commit_run(commit, plan, err);
        intent->step.facts.time = time(NULL);
    }
    int recorded = record_commit(&r, err);
    int rc = recorded < 0 ? recorded : commit_run(commit, plan, err);
    if (rc < 0 && !commit->unfinished && recorded > 0)
        withdraw_record(&r);
    if (commit->retracted && recorded > 0)
        present_write(r.arena, r.place, &r.present, &why);
    if (rc < 0 && !commit->unfinished && intent->copies)
        withdraw_copies(&r);
    TRY(rc);
    if (recorded && arena_guard(count_record, &r, &why) < 0) {
        intent->lost = "its history could not be written";
        recorded = 0;
    }
    if (!recorded)
        arena_guard(count_loss, &r, &why);
    if (intent->more)
        close_step(history);
    else if (intent->purpose != TO_EDIT)
        history_end_step(history);
    return 0;
}

typedef struct {
    const HistoryFolder *place;
    Arena arena;
} Chore;

static void run_chore(const History *history, int (*work)(void *, Err *))
{
    Chore chore = {.place = &history->place};
    Err ignored;
    arena_guard(work, &chore, &ignored);
    arena_free(&chore.arena);
}

static int evict(void *context, Err *err)
{
    Chore *chore = context;
    budget_evict(&chore->arena, chore->place);
    return 0;
}

void history_end_step(History *history)
{
    if (history->state == STEP_OPEN)
        run_chore(history, evict);
    close_step(history);
}

int history_clear(History *history, Err *err)
{
    close_step(history);
    if (history_folder_exists(&history->place))
        folder_remove(history->place.folder);
    return history_folder_exists(&history->place)
               ? FAIL(err, EACCES, "cannot remove all of '%s'", history->place.folder)
               : 0;
}

static int adopt_record(void *context, Err *err)
{
    Chore *chore = context;
    Present present;
    TRY(present_read(&chore->arena, chore->place, &present, err));
    return past_catch_up(&chore->arena, chore->place, &present, true)
               ? present_write(&chore->arena, chore->place, &present, err)
               : 0;
}

void history_recover(const History *history)
{
    run_chore(history, adopt_record);
}
