#include "core/history/past.h"

#include "core/base/path.h"

typedef VEC(Delta) Deltas;

/* With `deltas`, it appends those of the step's commits, in the order in which they are applied. */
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
            return DAMAGED(err, "it has another step in the place of one");
        step->below = record.below;
        step->size += record.size;
        step->facts.time = record.facts.time;
        step->facts.kind = MAX(step->facts.kind, record.facts.kind);
        summary_merge(&step->facts.summary, &record.facts.summary);
        for (size_t k = 0; k < record.delta.files.n; k++) {
            if (!map_get(&present->marked, str(record.delta.files.at[k]->path)))
                return DAMAGED(err, "it names a file that is not the checkpoint's");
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

int past_check_depth(Arena *arena, const HistoryFolder *place, Stack stack, size_t n, Err *err)
{
    KeptSteps steps = {0};
    TRY(past_list(arena, place, stack, n, &steps, err));
    return check_count(place, stack, steps.n, n, err);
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
