#include "core/surgery/ends.h"

#include "core/base/nearest.h"
#include "core/base/text.h"

#include <stdlib.h>

static int by_column(const void *a, const void *b)
{
    const Op *x = ((const End *)a)->op, *y = ((const End *)b)->op;
    return x->column != y->column ? (x->column > y->column) - (x->column < y->column)
                                  : (x->index > y->index) - (x->index < y->index);
}

static const Var *end_var(const Operation *o, const Op *op)
{
    EACH_USE (use, &o->flow, op)
        if (use->kind == (op->role == OP_FEEDS ? USE_MAKES : USE_READS))
            return use->var;
    return NULL;
}

/* A program has an op for each of its ends, or else its first block lists the ends. */
static Ends stored_ends(const Operation *o, bool feeds)
{
    const Block *top = o->program->blocks.at[0];
    const Field *listed = fields_get(&top->extras, feeds ? "feeds" : "fetches");
    Ends ends = {0};
    for (size_t i = 0; i < top->ops.n; i++)
        if (top->ops.at[i]->role == (feeds ? OP_FEEDS : OP_FETCHES))
            PUSH(o->arena, &ends, (End){end_var(o, top->ops.at[i]), top->ops.at[i]});
    if (ends.n)
        qsort(ends.at, ends.n, sizeof(End), by_column);
    for (size_t i = 0; listed && i < listed->value.list.n; i++)
        PUSH(o->arena, &ends, (End){flow_value(top, listed->value.list.at[i].text, NULL), NULL});
    return ends;
}

static Str end_name(const End *end)
{
    return end->op && end->op->fetched.at ? end->op->fetched : end->var ? end->var->name : str("");
}

static bool is_removed(const Operation *o, const End *end, bool feeds)
{
    return proposed_removal(o->proposal, end->op) ||
           (feeds && proposed_removal(o->proposal, end->var));
}

/* The op that hands an output out and has this variable as its own result, or NULL. */
static const Op *fetcher_of(const Var *var)
{
    const Op *maker = var && var->born && var->born <= var->block->ops.n
                          ? var->block->ops.at[var->born - 1]
                          : NULL;
    return maker && maker->role == OP_FETCHES ? maker : NULL;
}

static void object_to_name(Operation *o, const Field *field, Str name)
{
    Nearest nearest = {.arena = o->arena, .typed = name};
    for (size_t i = 0; i < o->program->vars.n; i++) {
        const Var *var = o->program->vars.at[i];
        if (str_eq(var->name, name)) {
            object(o, field, false,
                   "'%.*s' is a value inside block %zu, and only those of block 0 can be listed",
                   STR_ARG(name), var->block->index);
            return;
        }
        if (!var->block->index)
            nearest_offer(&nearest, fetcher_of(var) ? fetcher_of(var)->fetched : var->name);
    }
    const char *hint = nearest_hint(&nearest);
    object(o, field, false, "the program has no value named '%.*s'%s", STR_ARG(name),
           *hint ? hint : "; to rename a value, rename its folder in vars/");
}

static void check_layout(Operation *o, const Field *field, const Var *var)
{
    bool lacks[] = {var->dtype.writable && !proposed_value(o->proposal, &var->dtype)->type,
                    var->shape.writable && !proposed_value(o->proposal, &var->shape)->type};
    const char *what = !lacks[0] ? "shape" : lacks[1] ? "dtype and shape" : "dtype";
    Buf path = {.arena = o->arena};
    var_path(&path, var);
    if (lacks[0] || lacks[1])
        object(o, field, true, "the program does not declare the %s of '%.*s'; write %s in %s",
               what, STR_ARG(var->name), lacks[0] && lacks[1] ? "those files" : "that file",
               path.at);
}

static void check_new_end(Operation *o, const Field *field, const Var *var, bool feeds)
{
    const ProgramRules *rules = o->proposal->model->parts.at[0]->format->rules;
    Err why;
    if (feeds && (var->stored || var->persistable.value.integer))
        object(o, field, false, "'%.*s' is stored in the checkpoint, so it cannot be an input",
               STR_ARG(var->name));
    else if (rules->check_end(var, feeds, &why) < 0)
        object(o, field, false, "%s", why.msg);
    else
        check_layout(o, field, var);
}

static const Field *edited_input(const Operation *o, const Op *op)
{
    EACH (const Field, slot, op->inputs)
        if (!value_eq(proposed_value(o->proposal, slot), &slot->value))
            return slot;
    return NULL;
}

/* A name may be typed as its folder in vars/ spells it. */
static Str decoded(const Operation *o, Str typed)
{
    Buf name = {.arena = o->arena};
    bool literal = flow_value(o->program->blocks.at[0], typed, NULL) || !name_decode(&name, typed);
    return literal ? typed : buf_view(&name);
}

static Map ends_by_name(const Operation *o, Ends ends)
{
    Map named = {0};
    EACH (const End, end, ends)
        *map_slot(o->arena, &named, end_name(end)) = (void *)end;
    return named;
}

/* A name that is listed already keeps its op. Any other name is a variable's or an output's. An
 * output's name stands for the value that the output hands out. */
static Ends written_ends(Operation *o, const Field *field, Ends stored, bool feeds)
{
    Map stored_with = ends_by_name(o, stored), outputs = ends_by_name(o, stored_ends(o, false)),
        seen = {0};
    Ends ends = {.changed = true};
    EACH (const Value, name, proposed_value(o->proposal, field)->list) {
        Str meant = map_get(&stored_with, name->text) ? name->text : decoded(o, name->text);
        const Var *var = flow_value(o->program->blocks.at[0], meant, NULL);
        if (fetcher_of(var) && !map_get(&stored_with, meant)) {
            meant = fetcher_of(var)->fetched;
            var = NULL;
        }
        const End *old = map_get(&stored_with, meant), *output = map_get(&outputs, meant);
        End end = old ? *old : (End){var || !output ? var : output->var, NULL};
        void **listed = map_slot(o->arena, &seen, meant);
        if (*listed)
            object(o, field, false, "it lists '%.*s' twice", STR_ARG(name->text));
        else if (!end.var)
            object_to_name(o, field, name->text);
        else if (end.op && edited_input(o, end.op))
            object(o, field, true, "it waits for the new input of %s to be committed",
                   op_label(o->arena, end.op));
        else if (!old)
            check_new_end(o, field, end.var, feeds);
        *listed = o;
        end.op = proposed_removal(o->proposal, end.op) ? NULL : end.op;
        if (!end.var)
            break;
        if (!(feeds && proposed_removal(o->proposal, end.var)))
            PUSH(o->arena, &ends, end);
    }
    if (!feeds && !seen.n)
        object(o, field, false, "it is empty, and a program needs an output");
    return ends;
}

static Ends remaining_ends(const Operation *o, Ends stored, bool feeds)
{
    Ends ends = {0};
    EACH (const End, end, stored) {
        if (is_removed(o, end, feeds))
            ends.changed = true;
        else
            PUSH(o->arena, &ends, *end);
    }
    return ends;
}

static const Field *written_field(const Operation *o, const char *name)
{
    const Field *field = fields_get(&o->program->facts, name);
    return field && !value_eq(proposed_value(o->proposal, field), &field->value) ? field : NULL;
}

static void remove_left_out(Operation *o, Ends stored, Ends written)
{
    EACH (const End, end, stored)
        if (end->op)
            o->surgery->op_goes[end->op->number] = true;
    EACH (const End, end, written)
        if (end->op)
            o->surgery->op_goes[end->op->number] = false;
}

/* Paddle's predictor gives a value one name, so it loses the first of two outputs that share it. */
static void check_outputs(Operation *o)
{
    Map first_with = {0};
    EACH (const End, end, o->surgery->fetches) {
        const End *first = end->var ? map_get_by_address(&first_with, end->var) : NULL,
                  *pair[] = {end, first};
        for (size_t i = 0; first && i < COUNT(pair); i++) {
            const Field *cause = pair[i]->op ? edited_input(o, pair[i]->op) : o->fetches;
            if (cause && !o->plan->objections.n)
                object(o, cause, false, "'%.*s' is an output already, under the name '%.*s'",
                       STR_ARG(end->var->name), STR_ARG(end_name(pair[1 - i])));
        }
        if (end->var && !first)
            map_put_by_address(o->arena, &first_with, end->var, end);
    }
    for (size_t i = 0; i < o->program->ops.n; i++)
        EACH_USE (use, &o->flow, o->program->ops.at[i])
            if (use->op->number == i && use->slot && use_reads(use) && fetcher_of(use->var) &&
                proposed_value(o->proposal, use->slot) != &use->slot->value)
                object(o, use->slot, false, "'%.*s' has left the program, so no op can use it",
                       STR_ARG(use->var->name));
}

void ends_find(Operation *o)
{
    Surgery *s = o->surgery;
    Ends feeds = stored_ends(o, true), fetches = stored_ends(o, false);
    o->feeds = written_field(o, "feeds");
    o->fetches = written_field(o, "fetches");
    s->feeds = o->feeds ? written_ends(o, o->feeds, feeds, true) : remaining_ends(o, feeds, true);
    s->fetches = o->fetches ? written_ends(o, o->fetches, fetches, false)
                            : remaining_ends(o, fetches, false);
    if (o->feeds)
        remove_left_out(o, feeds, s->feeds);
    if (o->fetches)
        remove_left_out(o, fetches, s->fetches);
    check_outputs(o);
    o->feeding = NEW_ARRAY(o->arena, uint8_t, o->program->vars.n);
    EACH (const End, end, feeds)
        if (end->var && o->feeds)
            o->feeding[end->var->number] = FED_NO_LONGER;
    EACH (const End, end, s->feeds) {
        if (!end->var)
            continue;
        bool was_fed = !o->feeds || feeding_of(o, end->var) == FED_NO_LONGER;
        o->feeding[end->var->number] = was_fed ? FED_STILL : FED_NOW;
    }
}
