/* The statistics of every tensor, for ls and check. */
#include "core/base/workers.h"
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
    int rc =
        stats_compute(s->metered[index], s->model->tensors.at[index]->dtype, &s->stats[index], err);
    return rc == -EBADMSG && s->faults && (s->faults[index] = strdup(err->msg)) ? 0 : rc;
}

int compute_all_stats(Arena *arena, const Model *model, Stats **stats, char ***faults, Err *err)
{
    size_t n = model->tensors.n;
    Survey s = {model, NEW_ARRAY(arena, Blob *, n), *stats = NEW_ARRAY(arena, Stats, n),
                faults ? *faults = NEW_ARRAY(arena, char *, n) : NULL};
    for (size_t i = 0; i < n; i++)
        s.metered[i] = blob_metered(arena, model->tensors.at[i]->bytes, progress_meter);
    progress_begin("reading", tensor_bytes(model));
    int rc = workers_run(n, survey_tensor, &s, err);
    for (size_t i = 0; faults && i < n; i++)
        if (s.faults[i])
            arena_defer(arena, free, s.faults[i]);
    return rc;
}
