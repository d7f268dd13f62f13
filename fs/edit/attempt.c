#include "fs/edit/attempt.h"

#include "core/surgery/outcome.h"
#include "fs/edit/judge.h"
#include "fs/edit/rules.h"
#include "fs/tree/content.h"
#include "fs/tree/link.h"
#include "fs/tree/program.h"

typedef struct {
    Attempt *attempt;
    Moment moment;
    const bool *left_out;
} Judging;

static int judge(void *context, Err *err)
{
    const Judging *judging = context;
    Attempt *a = judging->attempt;
    a->judgement = judge_all(a->tree, &a->arena, judging->moment, judging->left_out);
    return 0;
}

int attempt_judge(Attempt *attempt, Moment moment, const bool *left_out, Err *err)
{
    return arena_guard(judge, &(Judging){attempt, moment, left_out}, err);
}

typedef struct {
    Attempt *attempt;
    Judgement *j;
    Draft *draft;
    PlanScope scope;
} Drafter;

/* A cast changes the declarations of each place that the tensor is to have. */
static void draft_declarations(Drafter *d, const Node *file, DType dtype)
{
    for (const Link *name = file->names; name; name = name->next_name) {
        bool has_it =
            name_is_ready(d->j, name) ? name_is_live(name->state) : !link_is_retargeted(name);
        for (const Var *var = has_it && name->origin ? name->origin->var : NULL; var;
             var = var->next_declaration)
            if (var->dtype.writable)
                draft_set_field(d->draft, &var->dtype, value_int(VALUE_DTYPE, dtype));
    }
}

static int draft_tensor_file(Drafter *d, Ruling *ruling, Err *err)
{
    const Node *file = ruling->file;
    Stage *stage = content_stage(file);
    BlobSpace space;
    Layout layout;
    node_layout(file, &layout);
    if (!layout_differs(file->tensor, &layout))
        return stage && d->scope != PLAN_PREVIEW
                   ? draft_write(d->draft, file->tensor, &stage->blob, &stage->written, err)
                   : 0;
    ruling->tensor = draft_tensor(d->draft, file->tensor, layout.dtype, layout_shape(&layout),
                                  node_bytes(file, &space));
    if (content_is_cast(file))
        draft_declarations(d, file, layout.dtype);
    return 0;
}

/* A new value is drafted with its name. */
static int draft_content(Drafter *d, Ruling *ruling, Err *err)
{
    const Node *file = ruling->file;
    if (role_of(file) == AREA_PARAMS)
        return draft_tensor_file(d, ruling, err);
    const Field *field = file->field ? file->field : program_field(file);
    if (!field || !field->writable)
        return 0;
    if (role_of(file) == AREA_PROGRAM)
        draft_set_field(d->draft, field, ruling->value);
    else
        draft_set_value(d->draft, draft_item(d->draft, node_name(file)->origin), ruling->value);
    return 0;
}

/* The draft's item for a live link, which is added if the link is new. */
static Item *item_for(Drafter *d, const Link *link)
{
    if (link->origin)
        return draft_item(d->draft, link->origin);
    Ruling *ruling = name_ruling(d->j, link);
    ItemKind kind = link->node->folder                 ? ITEM_FOLDER
                    : role_of(link->node) == AREA_META ? ITEM_VALUE
                                                       : ITEM_TENSOR;
    if (!ruling->item)
        ruling->item = draft_add(d->draft, item_for(d, link->folder->names), kind,
                                 link_key(d->j->arena, link));
    return ruling->item;
}

static void draft_live_name(Drafter *d, const Link *link)
{
    const Node *node = link->node;
    Item *item = item_for(d, link);
    if (link->origin && link_is_moved(d->j->tree, link))
        draft_move(d->draft, item, item_for(d, link->folder->names), link_key(d->j->arena, link),
                   link->key_type);
    if (link->origin && !link_is_retargeted(link))
        return;
    if (item->kind == ITEM_TENSOR)
        draft_set_tensor(d->draft, item,
                         node->tensor ? (Tensor *)node->tensor
                                      : content_ruling(d->j, node)->tensor);
    else if (item->kind == ITEM_VALUE)
        draft_set_value(d->draft, item, content_ruling(d->j, node)->value);
}

/* What cannot be removed by itself is ready only because its folder goes. */
static void draft_removal(Drafter *d, Link *link)
{
    Err ignored;
    if (!link_is_mirror(d->j->tree, link) && check_removable(d->j->tree, link, &ignored) == 0)
        draft_remove(d->draft, draft_item(d->draft, link->origin));
}

static int plan(void *context, Err *err)
{
    Drafter *d = context;
    Attempt *a = d->attempt;
    Store *store = &a->tree->store;
    a->transaction.draft = d->draft = draft_new(&a->arena, store->model);
    EACH_RULING (ruling, d->j) {
        int rc = ruling->file && ruling->verdict == READY ? draft_content(d, ruling, err) : 0;
        a->culprit = is_refusal(rc) ? ruling->change : NULL;
        TRY(rc);
    }
    EACH_RULING (ruling, d->j) {
        if (!ruling->link || ruling->verdict != READY ||
            role_of(ruling->link->node) == AREA_PROGRAM)
            continue;
        if (name_is_live(ruling->link->state))
            draft_live_name(d, ruling->link);
        else
            draft_removal(d, ruling->link);
    }
    if (d->j->plan.surgeries)
        TRY(outcome_draft(d->draft, &d->j->plan, err));
    TRY(draft_finish(d->draft, err));
    if (draft_is_empty(d->draft) && !(d->scope == PLAN_ALWAYS && store->input))
        return 0;
    TRY(store_plan(store, d->draft, &a->transaction, err));
    a->planned = true;
    return 0;
}

int attempt_plan(Attempt *attempt, PlanScope scope, Err *err)
{
    return arena_guard(plan, &(Drafter){attempt, &attempt->judgement, NULL, scope}, err);
}

void attempt_free(Attempt *attempt)
{
    arena_free(&attempt->arena);
}
