#include "core/history/past.h"

#include "core/base/path.h"

#include <stdlib.h>

typedef VEC(Delta) Deltas;

static int check_marked(const Present *present, const char *path, Err *err)
{
    return !path || map_get(&present->marked, str(path))
               ? 0
               : DAMAGED(err, "it names a file that is not the checkpoint's");
}

/* With `deltas`, it appends the deltas of the step's commits, in the order in which they are
 * applied. */
static int read_step(Arena *arena, const HistoryFolder *place, const Present *present,
                     KeptStep *step, Deltas *deltas, Err *err)
{
    Arena *scratch = deltas ? arena : arena_child(arena);
    size_t first = deltas ? deltas->n : 0;
    Blob *file;
    TRY(record_open_step(scratch, place, step->ref.id, &file, err));
    for (uint64_t i = 0; i < step->ref.commits; i++) {
        Record record;
        TRY(record_decode(scratch, place, file, step->size, deltas, &record, err));
        if (i == 0 && record.serial != step->ref.id)
            return DAMAGED(err, "a step's file holds another step");
        step->below = record.below;
        step->size += record.size;
        step->facts.time = record.facts.time;
        step->facts.kind = MAX(step->facts.kind, record.facts.kind);
        summary_merge(&step->facts.summary, &record.facts.summary);
        TRY(check_marked(present, record.delta.keystone, err));
        for (size_t k = 0; k < record.delta.files.n; k++) {
            TRY(check_marked(present, record.delta.files.at[k]->path, err));
            if (record.files[k].copy)
                PUSH(arena, &step->copies, arena_str(arena, str(record.files[k].copy)).at);
        }
        if (deltas)
            PUSH(arena, deltas, record.delta);
    }
    for (size_t i = first, k = deltas ? deltas->n : 0; i + 1 < k; i++, k--) {
        Delta later = deltas->at[k - 1];
        deltas->at[k - 1] = deltas->at[i];
        deltas->at[i] = later;
    }
    if (!deltas)
        arena_free(scratch);
    return 0;
}

/* Whether the files are those that a record's commit was to leave, and no other has changed. */
static bool was_committed(Arena *arena, const Present *present, const Record *record, bool finished)
{
    const Delta *delta = &record->delta;
    Err ignored;
    for (size_t i = 0; i < delta->files.n; i++) {
        Arena *scratch = arena_child(arena);
        Source *file;
        uint64_t evidence;
        bool there = source_open(scratch, delta->files.at[i]->path, &file, &ignored) == 0;
        if (record_evidence(there ? &file->blob : NULL, record->files[i].probe, &evidence,
                            &ignored) < 0 ||
            evidence != record->files[i].evidence)
            return false;
        /* A probe starts with a change. Without one, the samples must not be the old file's too. */
        finished |= record->files[i].probe.end ||
                    evidence != (delta->files.at[i]->exists ? delta->files.at[i]->stamp | 1 : 0);
        arena_free(scratch);
    }
    EACH (const FileMark, mark, present->marks)
        if (!map_get(&delta->file_at, str(mark->path)) &&
            !(delta->keystone && strcmp(mark->path, delta->keystone) == 0) &&
            mark_check(mark, &ignored) < 0)
            return false;
    return finished && record->serial == present->serial;
}

/* The record is the first of a new step, or follows the last one of the step on top. */
bool past_catch_up(Arena *arena, const HistoryFolder *place, Present *present, bool finished)
{
    StepRef candidates[] = {{present->serial, 0}, present->top[UNDO]};
    Err ignored;
    for (const StepRef *ref = candidates; ref < candidates + COUNT(candidates); ref++) {
        Arena *scratch = arena_child(arena);
        Record record = {0};
        Blob *step;
        int rc = record_open_step(scratch, place, ref->id, &step, &ignored);
        for (uint64_t i = 0, off = 0; rc == 0 && i <= ref->commits; i++, off += record.size)
            rc = record_decode(scratch, place, step, off, false, &record, &ignored);
        if (rc == 0 && was_committed(scratch, present, &record, finished)) {
            memcpy(present->top, record.top, sizeof present->top);
            for (size_t i = 0; i < record.delta.files.n; i++)
                present_add(arena, present, record.delta.files.at[i]->path);
            return true;
        }
        arena_free(scratch);
    }
    return false;
}

/* A step that is missing has been evicted, and ends its stack. */
static int walk(Arena *arena, const HistoryFolder *place, Stack stack, size_t most, KeptSteps *out,
                Deltas *deltas, Err *err)
{
    Present present;
    Map seen = {0};
    int rc = present_read(arena, place, &present, err);
    if (rc < 0)
        return rc == -ENOENT ? 0 : rc;
    TRY(present_check(&present, err));
    past_catch_up(arena, place, &present, false);
    for (StepRef ref = present.top[stack]; ref.commits && most--;) {
        KeptStep step = {.ref = ref};
        void **visited = map_slot(arena, &seen, str(history_step_path(arena, place, ref.id)));
        rc = *visited ? DAMAGED(err, "its steps form a circle")
                      : read_step(arena, place, &present, &step, deltas, err);
        if (rc < 0)
            return rc == -ENOENT
                       ? 0
                       : FAIL_WITHIN(err, rc, "cannot use the history in '%s'", place->folder);
        *visited = arena;
        PUSH(arena, out, step);
        ref = step.below;
    }
    return 0;
}

int past_list(Arena *arena, const HistoryFolder *place, Stack stack, size_t most, KeptSteps *out,
              Err *err)
{
    return walk(arena, place, stack, most, out, NULL, err);
}

static int check_count(const HistoryFolder *place, Stack stack, size_t found, size_t wanted,
                       Err *err)
{
    const char *name = path_name(place->main), *verb = stack == UNDO ? "undone" : "redone";
    if (found >= wanted)
        return 0;
    if (found)
        return REFUSE(err, "'%s' has only %zu step%s that can be %s", name, found,
                      found > 1 ? "s" : "", verb);
    return REFUSE(err, "'%s' has no step that can be %s%s", name, verb,
                  place->folder ? ""
                  : place->off  ? ", as the mount keeps no history"
                                : ", as neither HOME nor CKPTFS_HISTORY is set");
}

static int by_file_and_offset(const void *a, const void *b)
{
    const Piece *x = a, *y = b;
    int order = strcmp(x->file, y->file);
    return order ? order : (x->off > y->off) - (x->off < y->off);
}

/* Applying a delta loses the bytes of its files that no piece takes. `sizes` has the DeltaFile that
 * last made each file, and gains this delta's. */
static uint64_t loss_of(Arena *arena, const Delta *delta, Map *sizes)
{
    enum { FILE_HEAD = 512, PIECE_HEAD = 20 };
    VEC(Piece) taken = {0};
    uint64_t size = 0, kept = 0, end = 0;
    struct stat st;
    for (size_t i = 0; i < delta->files.n; i++) {
        DeltaFile *file = delta->files.at[i];
        const DeltaFile *before = map_get(sizes, str(file->path));
        size += before ? before->size : stat(file->path, &st) == 0 ? (uint64_t)st.st_size : 0;
        size += FILE_HEAD + PIECE_HEAD * file->pieces.n;
        *map_slot(arena, sizes, str(file->path)) = file;
        EACH (const Piece, piece, file->pieces)
            if (piece->file && map_get(&delta->file_at, str(piece->file)))
                PUSH(arena, &taken, *piece);
    }
    if (taken.n)
        qsort(taken.at, taken.n, sizeof *taken.at, by_file_and_offset);
    EACH (const Piece, piece, taken) {
        if (piece > taken.at && strcmp(piece->file, piece[-1].file) != 0)
            end = 0;
        kept += MAX(end, piece->off + piece->len) - MAX(end, piece->off);
        end = MAX(end, piece->off + piece->len);
    }
    return size - MIN(size, kept);
}

int past_measure(Arena *arena, const HistoryFolder *place, Stack stack, size_t n, uint64_t *size,
                 Err *err)
{
    KeptSteps steps = {0};
    Deltas deltas = {0};
    Map sizes = {0};
    Delta whole;
    TRY(walk(arena, place, stack, n, &steps, &deltas, err));
    TRY(check_count(place, stack, steps.n, n, err));
    *size = 0;
    for (size_t i = 0, first = 0; i < steps.n; first += steps.at[i++].ref.commits) {
        TRY(delta_compose(arena, deltas.at + first, steps.at[i].ref.commits, &whole, err));
        *size += loss_of(arena, &whole, &sizes);
    }
    return 0;
}

int past_plan(const HistoryFolder *place, Stack stack, size_t n, const Model *model, Plan *plan,
              KeptStep *last, Err *err)
{
    KeptSteps steps = {0};
    Deltas deltas = {0};
    Delta whole;
    TRY(walk(plan->arena, place, stack, n, &steps, &deltas, err));
    TRY(check_count(place, stack, steps.n, n, err));
    *last = steps.n ? steps.at[steps.n - 1] : (KeptStep){0};
    int rc = delta_compose(plan->arena, deltas.at, deltas.n, &whole, err);
    if (rc == 0)
        rc = delta_plan(&whole, model, plan, err);
    return rc == -EBADMSG ? FAIL_WITHIN(err, rc, "cannot use the history in '%s'", place->folder)
                          : rc;
}
