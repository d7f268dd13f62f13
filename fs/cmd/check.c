#include "core/base/text.h"
#include "fs/cmd/cmd.h"

#include <inttypes.h>

static void check_tensor(Arena *arena, Listed listed, const Stats *stats, const char *fault,
                         StrVec *findings)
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
    else if (stats->nan || stats->inf)
        PUSH(arena, findings,
             str(arena_printf(arena, "%s: %" PRIu64 " NaN and %" PRIu64 " Inf", listed.path,
                              stats->nan, stats->inf)));
}

static int find_faults(const Args *args, Model **out, StrVec *findings, Err *err)
{
    Arena *arena = args->arena;
    Stats *stats;
    char **faults;
    TRY(open_model(args, args->operands[0], true, out, err));
    const Model *model = *out;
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
    for (size_t i = 0; i < listing.n; i++)
        check_tensor(arena, listing.at[i], &stats[listing.at[i].item->tensor->index],
                     faults[listing.at[i].item->tensor->index], findings);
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
    for (size_t i = 0; i < findings.n; i++) {
        text_escape(&out, findings.at[i]);
        buf_byte(&out, '\n');
    }
    if (findings.n == 0)
        buf_printf(&out, "ok: %zu tensor%s\n", model->tensors.n, model->tensors.n == 1 ? "" : "s");
    TRY(write_out(buf_view(&out), err));
    return findings.n ? EXIT_FINDING : 0;
}
