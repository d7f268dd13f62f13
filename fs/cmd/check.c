#include "core/base/text.h"
#include "core/task/purpose.h"
#include "fs/cmd/cmd.h"

#include <inttypes.h>

static const char *excuse_for_inf(Purpose purpose)
{
    return purpose == PURPOSE_SCORE   ? "one number beside the weights"
           : purpose == PURPOSE_BOUND ? "an observer's bound"
           : purpose == PURPOSE_MASK  ? "a mask"
                                      : NULL;
}

static void check_tensor(Arena *arena, Listed listed, const Stats *stats, const char *fault,
                         Purpose purpose, StrVec *findings)
{
    const Tensor *tensor = listed.item->tensor;
    const Var *var = item_contradicts(listed.item);
    if (var)
        PUSH(arena, findings,
             str(arena_printf(arena, "%s: it is %s, and the program declares %s", listed.path,
                              layout_text(tensor->dtype, tensor->shape).at,
                              var_layout_text(var).at)));
    if (fault)
        PUSH(arena, findings, str(arena_printf(arena, "%s: %s", listed.path, fault)));
    else if (stats->inf && !stats->nan && excuse_for_inf(purpose))
        say("'%s' has Inf, which is no fault, as it is %s", listed.path, excuse_for_inf(purpose));
    else if (stats->nan || stats->inf)
        PUSH(arena, findings,
             str(arena_printf(arena, "%s: %" PRIu64 " NaN and %" PRIu64 " Inf", listed.path,
                              stats->nan, stats->inf)));
}

static int check_copies(Arena *arena, Listed listed, StrVec *findings, Err *err)
{
    int rc = storage_check_copies(listed.item->tensor->storage, err);
    if (rc == -EINVAL)
        PUSH(arena, findings, str(arena_printf(arena, "%s: %s", listed.path, err->msg)));
    return rc == -EINVAL || rc == -EBADMSG ? 0 : rc;
}

static int find_faults(const Args *args, Model **out, StrVec *findings, Err *err)
{
    Arena *arena = args->arena;
    Stats *stats;
    char **faults;
    TRY(open_chosen(args, NULL, 0, true, out, err));
    const Model *model = *out;
    if (model->incomplete)
        PUSH(arena, findings, str(model->incomplete));
    for (size_t i = 0; i < model->damage.n; i++)
        PUSH(arena, findings, str(arena_printf(arena, "damaged: %s", model->damage.at[i])));
    for (size_t i = 0; i < model->lost.n; i++)
        PUSH(arena, findings,
             str(arena_printf(arena, "%.*s: its bytes are missing", STR_ARG(model->lost.at[i]))));
    for (size_t i = 0; i < model->parts.n; i++)
        if (model->parts.at[i]->format->verify)
            TRY(model->parts.at[i]->format->verify(model->parts.at[i], arena, findings, err));
    TRY(compute_all_stats(arena, model, &stats, &faults, err));
    Listing listing = model_list(arena, model, ITEM_TENSOR);
    const Purpose *purposes = purposes_find(arena, model);
    EACH (const Listed, listed, listing) {
        size_t i = listed->item->tensor->index;
        check_tensor(arena, *listed, &stats[i], faults[i], purposes[i], findings);
        TRY(check_copies(arena, *listed, findings, err));
    }
    return 0;
}

int cmd_check(const Args *args, Err *err)
{
    Model *model = NULL;
    StrVec findings = {0};
    Buf out = {.arena = args->arena};
    int rc = find_faults(args, &model, &findings, err);
    if (rc == -EBADMSG)
        PUSH(args->arena, &findings, str(arena_printf(args->arena, "damaged: %s", err->msg)));
    else
        TRY(rc);
    for (size_t i = 0; i < findings.n; i++)
        text_line(&out, findings.at[i]);
    if (findings.n == 0)
        buf_printf(&out, "ok: %zu tensor%s\n", model->tensors.n, model->tensors.n == 1 ? "" : "s");
    TRY(write_out(buf_view(&out), err));
    return findings.n ? EXIT_FINDING : 0;
}
