/* The statistics of every tensor, for ls and check. */
#include "core/base/workers.h"
#include "core/model/unpacking.h"
#include "fs/cmd/cmd.h"

#include <stdlib.h>

typedef struct {
    const Model *model;
    Blob **metered;
    Stats *stats;
    char **faults;
} Survey;

static int survey_tensor(void *context, size_t index, Err *err)
{
    const Survey *s = context;
    Layout layout = tensor_readable(s->model->tensors.at[index]);
    int rc = stats_compute(s->metered[index], &layout, &s->stats[index], err);
    return rc == -EBADMSG && s->faults && (s->faults[index] = strdup(err->msg)) ? 0 : rc;
}

static void say_unread(Arena *arena, const Model *model)
{
    size_t count = 0;
    Buf path = {.arena = arena};
    Err first, other;
    for (size_t i = 0; i < model->tensors.n; i++) {
        const Tensor *tensor = model->tensors.at[i];
        if (tensor_check_values(tensor, tensor->dtype, count ? &other : &first) < 0 && !count++)
            item_path(&path, tensor->item);
    }
    if (count)
        say("the values of %zu tensor%s are not looked at, such as '%s': %s", count,
            count == 1 ? "" : "s", buf_text(&path), first.msg);
}

int compute_all_stats(Arena *arena, const Model *model, Stats **stats, char ***faults, Err *err)
{
    size_t n = model->tensors.n;
    Survey s = {model, NEW_ARRAY(arena, Blob *, n), *stats = NEW_ARRAY(arena, Stats, n),
                faults ? *faults = NEW_ARRAY(arena, char *, n) : NULL};
    for (size_t i = 0; i < n; i++) {
        s.metered[i] = blob_metered(arena, model->tensors.at[i]->bytes, progress_meter);
        blob_will_read(blob_whole(s.metered[i]));
    }
    say_unread(arena, model);
    progress_begin("reading", tensor_bytes(model));
    int rc = workers_run(n, survey_tensor, &s, err);
    for (size_t i = 0; faults && i < n; i++)
        if (s.faults[i])
            arena_defer(arena, free, s.faults[i]);
    return rc;
}
