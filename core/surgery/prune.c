#include "core/surgery/prune.h"

#include "core/surgery/needs.h"
#include "core/surgery/plan.h"

typedef struct {
    const Proposal *proposal;
    Pruning *out;
    Map wanted;  /* the items that a program still needs, by their address */
    bool **used; /* by the index of the program and the number of the variable */
} Pruner;

static size_t count_ops(const Op *op)
{
    size_t count = 1;
    for (size_t b = 0; b < op->blocks.n; b++)
        for (size_t i = 0; op_owns(op, b) && i < op->blocks.at[b]->ops.n; i++)
            count += count_ops(op->blocks.at[b]->ops.at[i]);
    return count;
}

/* An op that declares a variable is left to go with the variable. What an op makes goes with the
 * op, and counts as used here. */
static void prune_block(Pruner *p, const Operation *o, const bool *needed, const Block *block)
{
    bool *used = p->used[o->program->index];
    Uses results = block->index ? block_results(o->arena, block) : (Uses){0};
    EACH (const Use, use, results)
        used[use->var->number] = true;
    for (size_t i = 0; i < block->ops.n; i++) {
        const Op *op = block->ops.at[i];
        if (op->role == OP_DECLARES || op->role == OP_FEEDS)
            continue;
        EACH_USE (use, &o->flow, op)
            used[use->var->number] |=
                needed[op->number]
                    ? use->op == op && use->kind != USE_LISTS
                    : use->kind == USE_MAKES && !use->var->stored && !feeding_of(o, use->var);
        for (size_t b = 0; needed[op->number] && b < op->blocks.n; b++)
            if (op_owns(op, b))
                prune_block(p, o, needed, op->blocks.at[b]);
        if (needed[op->number] || op->role == OP_FETCHES)
            continue;
        PUSH(o->arena, &p->out->ops, op);
        p->out->all_ops += count_ops(op);
    }
}

static bool is_in_block_that_goes(const Var *var, const bool *needed)
{
    return var->block->owner && !needed[var->block->owner->number];
}

/* What is given to a block or a function stays, as its callers count on it. So does a variable
 * that only holds the inputs or the outputs. */
static bool is_part_of_frame(const Operation *o, const Var *var)
{
    const Program *program = o->program;
    if (var->stored || var->born)
        return false;
    return program->naming == NAMES_BY_PROGRAM ? var->persistable.value.integer != 0
                                               : var->block->index || !program->has_ends;
}

static void prune_vars(Pruner *p, const Operation *o, const bool *needed)
{
    const Program *program = o->program;
    bool *used = p->used[program->index];
    EACH (const End, end, o->surgery->fetches)
        if (end->var)
            used[end->var->number] = true;
    for (size_t i = 0; i < program->vars.n; i++) {
        const Var *var = program->vars.at[i];
        const Var *value =
            program->naming == NAMES_BY_PROGRAM ? flow_value(var->block, var->name, NULL) : var;
        if (is_in_block_that_goes(var, needed))
            continue;
        if (used[value->number] || var->why_needed || is_part_of_frame(o, var)) {
            if (var->item)
                map_put_by_address(o->arena, &p->wanted, var->item, var);
        } else if (!var->stored && feeding_of(o, var) != FED_NO_LONGER) {
            PUSH(o->arena, &p->out->vars, var);
            if (feeding_of(o, var))
                PUSH(o->arena, &p->out->remarks,
                     arena_printf(o->arena,
                                  "no output needs the input '%.*s', so it is removed too",
                                  STR_ARG(var->name)));
        }
    }
}

static int prune_program(Pruner *p, const Program *program, SurgeryPlan *plan, Err *err)
{
    Operation o;
    if (!program->operable)
        return REFUSE(err, "ckptfs cannot remove the ops of this program; it prunes only Paddle "
                           "exports, and ONNX models with no graphs for training");
    TRY(operation_begin(p->proposal, program, plan, &o, err));
    if (plan->objections.n)
        return REFUSE(err, "%s", plan->objections.at[0].why);
    if (!o.surgery->fetches.n)
        return REFUSE(err, "the program has no outputs, so nothing would be left of it; write "
                           "program/fetches first");
    const bool *needed = needs_find(&o);
    p->used[program->index] = NEW_ARRAY(o.arena, bool, program->vars.n);
    for (size_t b = 0; b < program->blocks.n; b++)
        if (!program->blocks.at[b]->owner)
            prune_block(p, &o, needed, program->blocks.at[b]);
    prune_vars(p, &o, needed);
    return 0;
}

/* The programs that share a file all declare its tensors, so a tensor goes only when no program
 * needs it. */
static void prune_tensors(Pruner *p)
{
    const Model *model = p->proposal->model;
    Arena *arena = p->proposal->arena;
    size_t fixed = 0;
    EACH_ITEM (item, model->root) {
        if (!item->var || map_get_by_address(&p->wanted, item))
            continue;
        fixed += !(item->flags & ITEM_FREE);
        p->out->tensors += (item->flags & ITEM_FREE) != 0;
        if (item->flags & ITEM_FREE)
            PUSH(arena, &p->out->vars, item->var);
    }
    if (fixed)
        PUSH(arena, &p->out->remarks,
             arena_printf(arena, "%zu tensor%s that no output needs cannot be removed%s%s", fixed,
                          fixed == 1 ? "" : "s", model->why_fixed ? ", as " : "",
                          model->why_fixed ? model->why_fixed : ""));
    if (model->declared && p->out->tensors && p->out->tensors + 1 == model->items.n)
        PUSH(
            arena, &p->out->remarks,
            "no tensor is left, so the predictor must be given the program with no parameter file");
    if (model->incomplete)
        PUSH(arena, &p->out->remarks,
             "the program goes on declaring all its parameters, as their file is not here");
}

int prune_find(const Proposal *proposal, Pruning *out, Err *err)
{
    const Model *model = proposal->model;
    Pruner p = {proposal, out, .used = NEW_ARRAY(proposal->arena, bool *, model->programs.n)};
    SurgeryPlan plan = {.surgeries =
                            surgeries_new(proposal->arena, model->programs.at, model->programs.n)};
    *out = (Pruning){0};
    if (!model->programs.n || !model->programs.at[0]->blocks.n)
        return REFUSE(err, "the checkpoint has no program of ops to prune");
    for (size_t i = 0; i < model->programs.n; i++)
        TRY(prune_program(&p, model->programs.at[i], &plan, err));
    prune_tensors(&p);
    return 0;
}

void prune_propose(const Pruning *pruning, Proposal *proposal)
{
    for (size_t i = 0; i < pruning->ops.n; i++)
        propose_op_removal(proposal, pruning->ops.at[i], pruning);
    for (size_t i = 0; i < pruning->vars.n; i++)
        propose_var_removal(proposal, pruning->vars.at[i], pruning);
}

void prune_print(Buf *out, const Pruning *pruning)
{
    size_t others = pruning->vars.n - pruning->tensors;
    if (!pruning->ops.n && !pruning->vars.n)
        buf_puts(out, "the outputs need all of the program, so there is nothing to prune");
    else
        buf_printf(out, "pruned %zu op%s and %zu tensor%s", pruning->all_ops,
                   pruning->all_ops == 1 ? "" : "s", pruning->tensors,
                   pruning->tensors == 1 ? "" : "s");
    if (others)
        buf_printf(out, ", and %zu unused variable%s", others, others == 1 ? "" : "s");
}
