#include "core/task/convert.h"

#include "core/base/text.h"
#include "core/base/workers.h"
#include "core/format/registry.h"
#include "core/model/landing.h"
#include "core/model/unpacking.h"
#include "core/num/cast.h"
#include "core/surgery/outcome.h"
#include "core/surgery/plan.h"
#include "core/task/carry.h"
#include "core/task/purpose.h"
#include "core/task/rearrange.h"

#include <stdlib.h>

void convert_list_formats(Buf *out)
{
    size_t start = out->n;
    for (size_t i = 0; formats[i]; i++)
        if (formats[i]->create)
            buf_printf(out, "%s%s", out->n > start ? ", " : "", formats[i]->name);
}

int convert_find_format(const char *name, const char *path, const Format **out, Err *err)
{
    for (size_t i = 0; (*out = formats[i]); i++) {
        if (!formats[i]->create)
            continue;
        Str suffixes = str(formats[i]->suffixes);
        bool matches = name && strcasecmp(name, formats[i]->name) == 0;
        for (Str suffix; !name && (suffix = text_token(&suffixes, " ")).n;)
            matches |= strlen(path) >= suffix.n &&
                       strncasecmp(path + strlen(path) - suffix.n, suffix.at, suffix.n) == 0;
        if (matches)
            return 0;
    }
    Buf known = {0};
    convert_list_formats(&known);
    int rc = name ? FAIL(err, ENOEXEC, "'%s' is not one of the formats %s", name, buf_text(&known))
                  : FAIL(err, ENOEXEC,
                         "the name '%s' does not tell the format; give --format, one of %s", path,
                         buf_text(&known));
    buf_free(&known);
    return rc;
}

typedef struct {
    const Conversion *c;
    Blob **metered;
    char **misfits; /* by tensor index: why it is not cast after all, or NULL */
} CastCheck;

static int check_cast(void *context, size_t index, Err *err)
{
    const CastCheck *check = context;
    DType stored = check->c->model->tensors.at[index]->dtype, from = dtype_unpacked(stored),
          to = check->c->dtypes[index];
    Cast cast;
    if (stored == to || from == to || to == DT_FLOAT64 || (to == DT_FLOAT32 && from != DT_FLOAT64))
        return 0;
    TRY(cast_init(&cast, check->metered[index], from, to, ROUND_AS_TORCH, err));
    int rc = cast_check(&cast, err);
    if (rc != -ERANGE)
        return rc;
    return (check->misfits[index] = strdup(err->msg)) ? 0 : FAIL_MEMORY(err);
}

static int drop_misfits(Conversion *c, Err *err)
{
    size_t n = c->model->tensors.n;
    CastCheck check = {c, NEW_ARRAY(c->arena, Blob *, n), NEW_ARRAY(c->arena, char *, n)};
    for (size_t i = 0; i < n; i++)
        check.metered[i] = blob_metered(
            c->arena, tensor_unpacked(c->arena, c->model->tensors.at[i])->bytes, c->request->meter);
    int rc = workers_run(n, check_cast, &check, err);
    for (size_t i = 0; i < n; i++) {
        const Tensor *tensor = c->model->tensors.at[i];
        if (!check.misfits[i])
            continue;
        arena_defer(c->arena, free, check.misfits[i]);
        c->dtypes[i] = dtype_unpacked(tensor->dtype);
        PUSH(c->arena, &c->export->remarks,
             arena_printf(c->arena, "'%s' stays %s: %s", conversion_path(c, tensor->item),
                          dtype_name(c->dtypes[i]), check.misfits[i]));
    }
    return rc;
}

static bool is_copy(const Conversion *c)
{
    return c->model->parts.n == 1 && c->model->parts.at[0]->copies_as == c->format &&
           !c->model->why_fixed && c->in_place && !c->request->weights_name;
}

/* By tensor index: its first name in the draft, or NULL if it is not chosen. */
static const Item **first_names(const Conversion *c)
{
    const Item **first = NEW_ARRAY(c->arena, const Item *, c->model->tensors.n);
    EACH_ITEM (item, c->draft->root)
        if (item->kind == ITEM_TENSOR && !first[item->tensor->index])
            first[item->tensor->index] = item;
    return first;
}

/* A packed tensor is written as its values if the output cannot have it as it is. */
static bool must_unpack(const Conversion *c, const Item *item)
{
    const Tensor *tensor = item->tensor;
    return packings[tensor_readable(tensor).dtype].values &&
           (c->transposed[item->origin->index] ||
            c->format->holds(tensor, tensor->dtype, tensor->shape, &(Err){0}) < 0);
}

static bool cannot_take(const Conversion *c, const Tensor *tensor, DType dtype)
{
    Err ignored;
    return tensor_check_values(tensor, tensor->dtype, &ignored) < 0 ||
           (is_copy(c) && ((tensor->flags & TENSOR_RIGID) ||
                           (c->format->holds(tensor, dtype, tensor->shape, &ignored) < 0 &&
                            c->format->holds(NULL, dtype, tensor->shape, &ignored) == 0)));
}

static int choose_dtypes(Conversion *c, DType dtype, Err *err)
{
    const Item **names = first_names(c);
    const Model *model = c->model;
    const Purpose *purposes = dtype ? purposes_find(c->arena, model) : NULL;
    Tally counters = {0}, scales = {0}, fixed = {0}, unpacked = {0}, vectors = {0};
    c->dtypes = NEW_ARRAY(c->arena, DType, model->tensors.n);
    for (size_t i = 0; i < model->tensors.n; i++) {
        const Tensor *tensor = model->tensors.at[i];
        c->dtypes[i] = tensor->dtype;
        if (names[i] && must_unpack(c, names[i])) {
            c->dtypes[i] = dtype_unpacked(tensor->dtype);
            tally_add(&unpacked, tensor->item);
        }
        if (!purposes || !names[i] || tensor->dtype == dtype ||
            (dtypes[dtype_unpacked(tensor->dtype)].class != CLASS_FLOAT &&
             !dtype_has_blocks(tensor->dtype)))
            continue;
        if (c->format->wide_vectors && tensor->shape.rank < 2 && dtype != DT_FLOAT32)
            tally_add(&vectors, tensor->item);
        else if (purposes[i] == PURPOSE_COUNTER || purposes[i] == PURPOSE_SCALE ||
                 purposes[i] == PURPOSE_BOUND)
            tally_add(purposes[i] == PURPOSE_COUNTER ? &counters : &scales, tensor->item);
        else if (cannot_take(c, tensor, dtype))
            tally_add(&fixed, tensor->item);
        else
            c->dtypes[i] = dtype;
    }
    conversion_remark(c, &unpacked, "these are packed, so they are written as their values");
    conversion_remark(
        c, &vectors,
        "these are vectors, which the format's runtime needs as float32, so they keep "
        "their dtype");
    conversion_remark(c, &counters, "these are counters or settings, so they keep their dtype");
    conversion_remark(
        c, &scales, "these are scales or other state of a quantization, so they keep their dtype");
    conversion_remark(c, &fixed,
                      "these are arrays or parts that cannot take the dtype, so they keep theirs");
    return dtype ? drop_misfits(c, err) : 0;
}

static bool stays_as_it_is(const Conversion *c, const Item *item)
{
    return c->dtypes[item->tensor->index] == item->tensor->dtype &&
           !c->transposed[item->origin->index];
}

/* By storage index: the bytes of its unchanged tensors. A storage is worth keeping whole if they
 * would take as much room as it does. */
static const uint64_t *bytes_kept(const Conversion *c, const Item *const *names)
{
    uint64_t *kept = NEW_ARRAY(c->arena, uint64_t, c->model->storages.n);
    for (size_t i = 0; i < c->model->tensors.n; i++) {
        const Tensor *tensor = c->model->tensors.at[i];
        if (names[i] && stays_as_it_is(c, names[i]))
            kept[tensor->storage->index] +=
                tensor->flags & TENSOR_RIGID ? tensor->storage->blob->size : tensor->bytes->size;
    }
    return kept;
}

static int check_key(const Conversion *c, const Item *item, Err *err)
{
    if (item->origin && str_eq(item->key, item->origin->key))
        return 0;
    int rc = !utf8_valid(item->key) ? REFUSE(err, "it is not UTF-8")
             : c->format->takes_key ? c->format->takes_key(NULL, item->key, err)
                                    : 0;
    return rc < 0 ? FAIL_WITHIN(err, rc, "cannot give the name '%.*s'", STR_ARG(item->key)) : 0;
}

static int draft_copy(const Conversion *c, Draft *draft, Err *err)
{
    const Item **names = first_names(c);
    const uint64_t *kept = bytes_kept(c, names);
    Tally parted = {0};
    for (size_t i = 0; i < c->model->tensors.n; i++) {
        const Tensor *tensor = c->model->tensors.at[i];
        Tensor made;
        if (!names[i] || (stays_as_it_is(c, names[i]) &&
                          kept[tensor->storage->index] >= tensor->storage->blob->size))
            continue;
        TRY(conversion_tensor(c, names[i], NULL, &made, err));
        int rc = c->format->holds(tensor, made.dtype, made.shape, err);
        if (rc < 0)
            return FAIL_WITHIN(err, rc, "cannot convert '%s'", conversion_path(c, names[i]));
        draft_tensor(draft, tensor, made.dtype, made.shape, made.bytes);
        if (tensor->storage->shared)
            tally_add(&parted, names[i]);
    }
    conversion_remark(c, &parted, "these no longer share a storage with other tensors");
    TRY(draft_finish(draft, err));
    EACH_ITEM (item, draft->root) {
        TRY(check_key(c, item, err));
        if (item->kind == ITEM_TENSOR)
            conversion_note(c, item, item);
    }
    return 0;
}

/* No mount has judged this draft, so a tensor that is left out may still be used. */
static int check_uses(const Conversion *c, Err *err)
{
    Proposal proposal = {.arena = c->arena, .model = c->model};
    SurgeryPlan plan;
    EACH_ITEM (item, c->model->root)
        if (item->var && !draft_kept(c->draft, item))
            propose_var_removal(&proposal, item->var, item);
    if (!proposal.removals.n)
        return 0;
    TRY(surgery_plan(&proposal, &plan, err));
    if (!plan.objections.n)
        return 0;
    const Item *item = plan.objections.at[0].cause;
    return REFUSE(err, "cannot convert '%.*s': %s", STR_ARG(item->key), plan.objections.at[0].why);
}

/* The copy is loaded and compared with the draft, as in a commit. */
static int edit_copy(const Conversion *c, Err *err)
{
    const Part *part = c->model->parts.at[0];
    Arena *scratch = arena_child(c->arena);
    Model *copy;
    Blob *content;
    TRY(draft_copy(c, c->draft, err));
    TRY(check_uses(c, err));
    TRY(outcome_prepare(c->draft, err));
    TRY(part->format->copy(part, c->draft, &content, err));
    TRY(format_load_copy(scratch, c->model, c->format, content, &copy, err));
    TRY(draft_land(c->draft, copy, err));
    arena_free(scratch);
    PUSH(c->arena, &c->out->files,
         (OutputFile){NULL, blob_metered(c->arena, content, c->request->meter)});
    return 0;
}

/* Only a copy keeps what a file says about itself, and its own format cannot do without that. */
static int check_nothing_lost(const Conversion *c, Err *err)
{
    EACH_CHILD (item, c->model->root)
        if ((item->flags & ITEM_ABOUT) && item->part->format == c->format && !is_copy(c))
            return REFUSE(
                err,
                "a copy in the same format must keep what the file says about itself, so convert "
                "makes only the changes that a mount could: %s",
                c->model->why_fixed ? c->model->why_fixed
                : c->model->parts.n > 1
                    ? "convert these models one at a time"
                    : "keep each tensor in its folder, and drop nothing that the format needs");
    return 0;
}

int convert_model(const Model *model, Request *request, Export *export, Converted *out, Err *err)
{
    Conversion c = {.arena = export->arena,
                    .model = model,
                    .format = request->format,
                    .export = export,
                    .request = request,
                    .out = out};
    *out = (Converted){0};
    if (model->incomplete)
        return REFUSE(err, "%s, so there is nothing to convert", model->incomplete);
    TRY(rearrange(&c, err));
    TRY(check_nothing_lost(&c, err));
    EACH_ITEM (item, c.draft->root)
        if (item->kind == ITEM_TENSOR)
            blob_will_read(blob_whole(item->tensor->bytes));
    TRY(choose_dtypes(&c, request->dtype, err));
    TRY(is_copy(&c) ? edit_copy(&c, err) : carry_model(&c, err));
    if (choice_is_made(&request->choice) && !out->tensors.n)
        return FAIL(err, ENOENT, "the patterns leave no tensor");
    return 0;
}

int convert_check_replicas(const Converted *converted, Export *export, Err *err)
{
    const char *first = NULL;
    size_t count = 0;
    EACH (const Outgoing, each, converted->tensors) {
        const Storage *storage = each->old->storage;
        const Format *format = storage->part ? storage->part->format : NULL;
        int rc = format && format->check_replicas ? format->check_replicas(storage, err) : 0;
        if (rc != -EBADMSG)
            TRY(rc);
        else if (!count++)
            first = each->old_path;
    }
    export_remark(export,
                  "the ranks' replicas of these disagree, and the first rank's values are written",
                  first, count);
    return 0;
}
