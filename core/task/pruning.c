#include "core/task/pruning.h"

#include "core/base/path.h"
#include "core/base/text.h"
#include "core/base/workers.h"
#include "core/remote/url.h"
#include "core/surgery/outcome.h"
#include "core/surgery/plan.h"
#include "core/surgery/prune.h"

/* The draft has the proposal's values already. */
static int draft_pruning(Proposal *proposal, Draft *draft, Pruning *pruning, StrVec *report,
                         Err *err)
{
    Arena *arena = draft->arena;
    Buf summary = {.arena = arena};
    SurgeryPlan plan;
    TRY(prune_find(proposal, pruning, err));
    prune_propose(pruning, proposal);
    TRY(surgery_plan(proposal, &plan, err));
    if (plan.objections.n)
        return REFUSE(err, "%s", plan.objections.at[0].why);
    TRY(outcome_draft(draft, &plan, err));
    prune_print(&summary, pruning);
    PUSH(arena, report, buf_view(&summary));
    for (size_t i = 0; i < pruning->remarks.n; i++)
        PUSH(arena, report, str(pruning->remarks.at[i]));
    for (size_t i = 0; i < plan.remarks.n; i++)
        PUSH(arena, report, str(plan.remarks.at[i]));
    return draft_finish(draft, err);
}

static void summarize(Arena *arena, const Pruning *pruning, Summary *summary)
{
    Buf path = {.arena = arena};
    if (pruning->ops.n)
        op_path(&path, pruning->ops.at[0]);
    else if (pruning->vars.n)
        var_path(&path, pruning->vars.at[0]);
    summary_add(summary, WAS_REMOVED, buf_view(&path), pruning->ops.n + pruning->vars.n);
}

int prune_unmounted(Arena *arena, const char *path, const StoreOptions *options, StrVec *report,
                    Err *err)
{
    Store *store = NEW(arena, Store);
    Transaction *t = NEW(arena, Transaction);
    Pruning pruning;
    int rc = store_open(store, path, options, err);
    store_close_with(arena, store);
    if (rc == -EBUSY && store->model)
        return FAIL(err, EBUSY,
                    "'%s' is mounted for writing; name the mount's folder, or unmount it",
                    path_name(store->model->main));
    TRY(rc);
    for (size_t i = 0; i < store->notices.n; i++)
        PUSH(arena, report, str(store->notices.at[i]));
    if (!store->writable)
        return REFUSE(err, "'%s' cannot be written to; -o output=PATH prunes it into a copy",
                      url_shown(arena, path));
    Draft *draft = draft_new(arena, store->model);
    StrVec said = {0};
    TRY(draft_pruning(&(Proposal){.arena = arena, .model = store->model}, draft, &pruning, &said,
                      err));
    if (!draft_is_empty(draft) || store->input) {
        TRY(store_plan(store, draft, t, err));
        summarize(arena, &pruning, &t->intent.step.facts.summary);
        sigset_t before = signals_block();
        /* A copy replaces nothing, and may have a server to wait for. */
        if (store->input)
            signals_restore(&before);
        rc = store_write(store, t, err);
        signals_restore(&before);
        TRY(rc);
    }
    EACH (const Str, line, said)
        PUSH(arena, report, *line);
    if (t->intent.lost)
        PUSH(arena, report, str(arena_printf(arena, "that cannot be undone: %s", t->intent.lost)));
    return 0;
}

typedef struct {
    Proposal proposal;
    Draft *draft;
    const Block *top;
} EndReader;

/* Takes the next name off a list. A comma within brackets is a shape's. */
static Str take_entry(Str *rest)
{
    size_t n = 0;
    for (int depth = 0; n < rest->n && (depth > 0 || rest->at[n] != ','); n++)
        depth += (rest->at[n] == '[') - (rest->at[n] == ']');
    Str entry = text_trim((Str){rest->at, n});
    *rest = str_from(*rest, MIN(n + 1, rest->n));
    return entry;
}

static int propose_text(EndReader *r, const Field *field, ValueType type, Str text, Err *err)
{
    Arena *arena = r->proposal.arena;
    Value *value = NEW(arena, Value);
    if (!field->writable)
        return REFUSE(err, "it is not a tensor whose %s can be set", field->name.at);
    int rc = value_parse(arena, &(Value){.type = type, .form = field->value.form},
                         str(arena_printf(arena, "%.*s\n", STR_WHOLE(text))), value, err);
    TRY(rc == -ENODATA ? -EINVAL : rc);
    propose_value(&r->proposal, field, value);
    TRY(r->proposal.model->parts.at[0]->format->rules->check_field(&r->proposal, field, err));
    draft_set_field(r->draft, field, *value);
    return 0;
}

/* If the entry is a variable's name with a layout, proposes the layout and leaves the name. */
static int take_layout(EndReader *r, Str *entry, Err *err)
{
    const char *open = str_ends(*entry, "]") ? memrchr(entry->at, '[', entry->n) : NULL,
               *equals = open ? memrchr(entry->at, '=', (size_t)(open - entry->at)) : NULL;
    if (!equals || flow_value(r->top, *entry, NULL))
        return 0;
    Str dtype = {equals + 1, (size_t)(open - equals - 1)},
        shape = {open + 1, (size_t)(entry->at + entry->n - open - 2)};
    *entry = text_trim((Str){entry->at, (size_t)(equals - entry->at)});
    const Var *var = flow_value(r->top, *entry, NULL);
    int rc = var ? propose_text(r, &var->dtype, VALUE_DTYPE, dtype, err) : 0;
    rc = var && rc == 0 ? propose_text(r, &var->shape, VALUE_SHAPE, shape, err) : rc;
    return rc < 0 ? FAIL_WITHIN(err, rc, "'%.*s'", STR_ARG(*entry)) : 0;
}

static int propose_ends(EndReader *r, const char *which, StrVec typed, Err *err)
{
    Arena *arena = r->proposal.arena;
    VEC(Value) names = {0};
    EACH (const Str, list, typed) {
        bool is_one = flow_value(r->top, *list, NULL);
        for (Str rest = *list; rest.n;) {
            Str entry = is_one ? *list : take_entry(&rest);
            rest.n = is_one ? 0 : rest.n;
            TRY(take_layout(r, &entry, err));
            if (entry.n)
                PUSH(arena, &names, value_str(VALUE_STRING, entry));
        }
    }
    Value value = {.type = VALUE_NAMES, .element = VALUE_STRING, .list = {names.at, names.n}};
    if (typed.n)
        propose_value(&r->proposal, fields_get(&r->top->program->facts, which),
                      arena_copy(arena, &value, sizeof value));
    return 0;
}

static int check_ends(const EndReader *r, Err *err)
{
    SurgeryPlan plan;
    TRY(surgery_plan(&r->proposal, &plan, err));
    const Objection *first = plan.objections.at;
    if (!plan.objections.n)
        return 0;
    return REFUSE(err, "--%s: %s%s", ((const Field *)first->cause)->name.at, first->why,
                  first->waits ? " of a mount, or give them here, as in 'NAME=float32[batch,3]'"
                               : "");
}

int prune_to_ends(Arena *arena, const Model *model, const TypedEnds *ends, StrVec *report,
                  const Model **out, Err *err)
{
    EndReader r = {.proposal = {.arena = arena, .model = model}, .draft = draft_new(arena, model)};
    Pruning pruning;
    if (!model->programs.n || !model->programs.at[0]->has_ends || !model->programs.at[0]->blocks.n)
        return REFUSE(err, "--feeds and --fetches need a Paddle or an ONNX program");
    r.top = model->programs.at[0]->blocks.at[0];
    TRY(propose_ends(&r, "feeds", ends->feeds, err));
    TRY(propose_ends(&r, "fetches", ends->fetches, err));
    TRY(check_ends(&r, err));
    TRY(draft_pruning(&r.proposal, r.draft, &pruning, report, err));
    *out = model;
    return draft_is_empty(r.draft) ? 0 : draft_preview(r.draft, out, err);
}
