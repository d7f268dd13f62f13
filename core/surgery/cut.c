#include "core/surgery/cut.h"

#include "core/surgery/needs.h"

typedef struct {
    Operation *o;
    const bool *needed;
    bool *missing, *made;  /* by the variable's number */
    const Var **new_fetch; /* by the number of the variable whose memory it has */
    size_t removed;
    const Op *first_removed;
} Cut;

static bool reads_missing(const Cut *c, const Use *use)
{
    return use_reads(use) && c->missing[use->var->number];
}

static bool makes_input(const Cut *c, const Use *use)
{
    return use->kind == USE_MAKES && feeding_of(c->o, use->var) == FED_NOW;
}

/* The new output that a use overwrites, or NULL. */
static const Var *spoiled_output(const Cut *c, const Use *use)
{
    const Var *fetched = c->new_fetch[c->o->flow.memory[use->var->number]->number];
    bool changes = use->kind == USE_OVERWRITES || use->kind == USE_SPOILS;
    return changes && fetched && c->made[fetched->number] ? fetched : NULL;
}

static Str unused_name(const Operation *o, const Var *var)
{
    Map taken = {0};
    Buf name = {.arena = o->arena};
    for (size_t i = 0; i < o->program->vars.n; i++)
        if (o->program->vars.at[i]->name.n > var->name.n)
            *map_slot(o->arena, &taken, o->program->vars.at[i]->name) = &name;
    EACH (const Detachment, each, o->surgery->detachments)
        *map_slot(o->arena, &taken, each->name) = &name;
    buf_str(&name, var->name);
    do
        buf_puts(&name, ".unused");
    while (map_get(&taken, buf_view(&name)));
    return buf_view(&name);
}

/* An op that also reads the new input, as a loop does, goes on updating it. */
static void keep_op(Cut *c, const Op *op)
{
    Operation *o = c->o;
    EACH_USE (use, &o->flow, op) {
        if (use->op != op)
            continue;
        if (reads_missing(c, use))
            object(o, o->feeds, false,
                   "it leaves '%.*s' undefined, and the outputs need %s, which uses it",
                   STR_ARG(use->var->name), op_label(o->arena, op));
        else if (spoiled_output(c, use))
            object(o, o->fetches, false, "the outputs need %s, which overwrites '%.*s' in place",
                   op_label(o->arena, op), STR_ARG(spoiled_output(c, use)->name));
        if (!makes_input(c, use) || op->block->index)
            continue;
        if (op_reads(&o->flow, op, use->var))
            PUSH(o->arena, &o->plan->remarks,
                 arena_printf(o->arena,
                              "the outputs need %s, so the input '%.*s' is what that op starts "
                              "from, and not its result",
                              op_label(o->arena, op), STR_ARG(use->var->name)));
        else if (op->blocks.n && o->program->naming == NAMES_BY_PROGRAM)
            object(o, o->feeds, false, "the outputs need %s, whose block overwrites '%.*s'",
                   op_label(o->arena, op), STR_ARG(use->var->name));
        else
            PUSH(o->arena, &o->surgery->detachments,
                 (Detachment){op, use->var, unused_name(o, use->var)});
    }
}

static bool cannot_stay(const Cut *c, const Op *op)
{
    EACH_USE (use, &c->o->flow, op)
        if (reads_missing(c, use) || makes_input(c, use) || spoiled_output(c, use))
            return true;
    return false;
}

/* An op that is proposed to go is left to remove_proposed(), unless it could not stay anyway. */
static void cut_block(Cut *c, const Block *block)
{
    Operation *o = c->o;
    for (size_t i = 0; i < block->ops.n && !o->plan->objections.n; i++) {
        const Op *op = block->ops.at[i];
        if (op_goes(o->surgery, op))
            continue;
        bool goes = !c->needed[op->number] && cannot_stay(c, op);
        if (goes) {
            remove_op(o, op);
            if (!proposed_removal(o->proposal, op) && !c->removed++)
                c->first_removed = op;
        } else if (c->needed[op->number]) {
            keep_op(c, op);
            for (size_t b = 0; b < op->blocks.n; b++)
                if (op_owns(op, b))
                    cut_block(c, op->blocks.at[b]);
        }
        EACH_USE (use, &o->flow, op) {
            const Var *var = use->var;
            if (use->kind != USE_MAKES)
                continue;
            c->missing[var->number] = goes && !c->made[var->number];
            c->made[var->number] |= !goes;
        }
    }
}

/* A value that several ops write is there as long as one of them stays. */
static bool is_there_at_start(const Operation *o, const Var *var)
{
    Feeding feeding = feeding_of(o, var);
    return feeding == FED_STILL || feeding == FED_NOW || var->persistable.value.integer;
}

static void check_results(Cut *c)
{
    Operation *o = c->o;
    EACH (const End, end, o->surgery->fetches)
        if (end->var && o->feeds && c->missing[end->var->number])
            object(o, o->feeds, false, "it leaves '%.*s' undefined, which is an output",
                   STR_ARG(end->var->name));
    EACH (const End, end, o->surgery->fetches)
        if (end->var && o->fetches && !end->op && !c->made[end->var->number] &&
            !o->plan->objections.n)
            object(o, o->fetches, false, "'%.*s' is neither fed nor stored, and no op makes it",
                   STR_ARG(end->var->name));
}

void cut_at_ends(Operation *o)
{
    const Program *program = o->program;
    size_t n = program->vars.n;
    Cut c = {.o = o,
             .needed = needs_find(o),
             .missing = NEW_ARRAY(o->arena, bool, n),
             .made = NEW_ARRAY(o->arena, bool, n),
             .new_fetch = NEW_ARRAY(o->arena, const Var *, n)};
    for (size_t i = 0; i < n; i++) {
        c.missing[i] = o->feeding[i] == FED_NO_LONGER;
        c.made[i] = is_there_at_start(o, program->vars.at[i]);
    }
    EACH (const End, end, o->surgery->fetches) {
        const Var **first =
            end->var ? &c.new_fetch[o->flow.memory[end->var->number]->number] : NULL;
        if (first && o->fetches && !end->op && (!*first || end->var->born < (*first)->born))
            *first = end->var;
    }
    for (size_t b = 0; b < program->blocks.n; b++)
        if (!program->blocks.at[b]->owner)
            cut_block(&c, program->blocks.at[b]);
    check_results(&c);
    if (c.removed)
        PUSH(o->arena, &o->plan->remarks,
             arena_printf(o->arena, "the new inputs and outputs cut off %zu op%s, starting with %s",
                          c.removed, c.removed == 1 ? "" : "s",
                          op_label(o->arena, c.first_removed)));
}
