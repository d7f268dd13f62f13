/* The commands that only read one checkpoint: cat, check and graph, and what ls shares with them.
 */
#include "core/base/text.h"
#include "core/base/workers.h"
#include "core/task/graph.h"
#include "fs/cmd/cmd.h"

#include <inttypes.h>
#include <stdlib.h>

static void release_model(void *model)
{
    model_free(model);
}

int open_model(const Args *args, const char *path, bool salvage, Model **out, Err *err)
{
    TRY(model_open(path, NULL, salvage, out, err));
    arena_defer(args->arena, release_model, *out);
    for (size_t i = 0; i < (*out)->warnings.n; i++)
        say("%s", (*out)->warnings.at[i]);
    return 0;
}

/* The model is the arena's. */
static void release_tree(void *tree)
{
    ((Tree *)tree)->store.model = NULL;
    tree_free(tree);
}

int open_as_tree(const Args *args, const char *path, bool salvage, Tree **out, Err *err)
{
    Tree *tree = *out = NEW(args->arena, Tree);
    tree->store.lock = -1;
    TRY(open_model(args, path, salvage, &tree->store.model, err));
    arena_defer(args->arena, release_tree, tree);
    return tree_build(tree, err);
}

uint64_t tensor_bytes(const Model *model)
{
    uint64_t total = 0;
    for (size_t i = 0; i < model->tensors.n; i++)
        total += model->tensors.at[i]->bytes->size;
    return total;
}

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

int cmd_cat(const Args *args, Err *err)
{
    Tree *tree;
    Node *node;
    Handle *handle;
    const char *path = args->operands[1];
    char *chunk = arena_alloc(args->arena, CHUNK, 1);
    TRY(open_as_tree(args, args->operands[0], false, &tree, err));
    const char *in_params = arena_printf(args->arena, "params/%s", path);
    int rc = tree_resolve(tree, path, &node, err);
    if (rc < 0)
        return tree_resolve(tree, in_params, &node, &(Err){""}) == 0
                   ? FAIL(err, ENOENT, "'%s': no such file; did you mean '%s'?", path, in_params)
                   : rc;
    if ((rc = tree_open(tree, node, &handle, err)) < 0)
        return FAIL_WITHIN(err, rc, "'%s'", path);
    for (size_t at = 0, len = CHUNK; rc == 0 && len == CHUNK; at += len)
        if ((rc = tree_read(tree, handle, chunk, &len, at, err)) == 0)
            rc = write_out((Str){chunk, len}, err);
    tree_close(tree, handle);
    return rc;
}

int cmd_graph(const Args *args, Err *err)
{
    Model *model;
    Buf out = {.arena = args->arena};
    TRY(open_model(args, args->operands[0], false, &model, err));
    if (model->programs.n == 0 || model->programs.at[0]->blocks.n == 0)
        return REFUSE(err, "'%s' has no program of ops to draw", args->operands[0]);
    graph_print(&out, model);
    return write_out(buf_view(&out), err);
}

static void check_tensor(Arena *arena, Listed listed, const Stats *stats, const char *fault,
                         StrVec *findings)
{
    const Tensor *tensor = listed.item->tensor;
    const Var *var = item_contradicts(listed.item);
    if (var)
        PUSH(arena, findings,
             str(arena_printf(
                 arena, "%s: it is %s, and the program declares %s", listed.path,
                 layout_text(tensor->dtype, tensor->shape).at,
                 layout_text((DType)var->dtype.value.integer, var->shape.value.shape).at)));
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
