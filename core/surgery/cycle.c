#include "core/surgery/cycle.h"

#include "core/surgery/operation.h"

/* Marks all that is computed from an op's results, in its block and in those around it. */
static void follow(const Flow *flow, const Op *from, bool *depends)
{
    for (const Op *start = from; start; start = start->block->owner) {
        for (size_t i = start->index; i < start->block->ops.n; i++) {
            const Op *op = start->block->ops.at[i];
            bool is_reached = op == start;
            EACH_USE (use, flow, op)
                is_reached |= use_reads(use) && depends[use->var->number];
            EACH_USE (use, flow, op)
                depends[use->var->number] |=
                    is_reached && use->kind == USE_MAKES && !use->var->stored;
        }
    }
}

void cycle_explain(const Proposal *proposal, const Field *slot, Err *why)
{
    const Op *op = slot->op;
    Arena *scratch = arena_child(proposal->arena);
    bool *depends = NEW_ARRAY(scratch, bool, op->block->program->vars.n);
    Flow flow;
    if (flow_find(scratch, proposal, op->block->program, &flow, &(Err){0}) == 0)
        follow(&flow, op, depends);
    EACH (const Value, name, proposed_value(proposal, slot)->list) {
        const Var *var = flow_value(op->block, name->text, op);
        if (var && depends[var->number] && !fields_name(&op->inputs, name->text))
            err_say(why,
                    "it would make a cycle, as no earlier op makes '%.*s': it is computed from "
                    "this op's own result",
                    STR_ARG(name->text));
    }
    arena_free(scratch);
}
