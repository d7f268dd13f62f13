#include "core/surgery/plan.h"

#include "core/surgery/cut.h"
#include "core/surgery/ends.h"
#include "core/surgery/loosen.h"
#include "core/surgery/removal.h"

/* Where a name is one variable in all blocks, each declaration of it is renamed. */
static void rename_vars(Operation *o)
{
    const Program *program = o->program;
    Map by_old_name = {0};
    for (size_t i = 0; o->proposal->new_names.n && i < program->vars.n; i++) {
        const Var *var = program->vars.at[i];
        const ProposedName *proposed = map_get_by_address(&o->proposal->new_names, var);
        if (!proposed)
            continue;
        const ProposedName **first =
            (const ProposedName **)map_slot(o->arena, &by_old_name, var->name);
        if (var_goes(o->surgery, var))
            object(o, proposed->cause, false, "it is renamed, but its value is removed");
        else if (*first && program->naming == NAMES_BY_PROGRAM &&
                 !str_eq((*first)->name, proposed->name))
            object(o, proposed->cause, false,
                   "it is renamed to '%.*s' in another block, and must have one name in all blocks",
                   STR_ARG((*first)->name));
        o->surgery->new_names[i] = (*first = proposed)->name;
    }
    for (size_t i = 0; by_old_name.n && program->naming == NAMES_BY_PROGRAM && i < program->vars.n;
         i++) {
        const ProposedName *proposed = map_get(&by_old_name, program->vars.at[i]->name);
        if (proposed)
            o->surgery->new_names[i] = proposed->name;
    }
}

/* Paddle frees a variable after the last op that lists it, so the list must have all that the op's
 * block reads from outside. */
static void mend_list(Operation *o, const Op *op, const Field *slot)
{
    const Value *before = proposed_value(o->proposal, slot);
    VEC(Value) names = {0};
    Map listed = {0};
    EACH (const Value, name, before->list)
        if (!var_goes(o->surgery, flow_value(op->block, name->text, op)))
            PUSH(o->arena, &names, *name);
    EACH_USE (use, &o->flow, op) {
        bool is_new = use->op != op && use->slot && !op_goes(o->surgery, use->op) &&
                      proposed_value(o->proposal, use->slot) != &use->slot->value;
        if (!use_writes(use) && (use->op == op || is_new)) {
            if (is_new && !map_get_by_address(&listed, use->var))
                PUSH(o->arena, &names, value_str(VALUE_STRING, use->var->name));
            map_put_by_address(o->arena, &listed, use->var, use->var);
        }
    }
    Value after = *before;
    after.list.at = names.at;
    after.list.n = names.n;
    if (!value_eq(&after, before))
        PUSH(o->arena, &o->plan->edits, (FieldEdit){slot, after});
}

static void mend_lists(Operation *o)
{
    for (size_t i = 0; i < o->program->ops.n; i++) {
        const Op *op = o->program->ops.at[i];
        EACH (const Field, slot, op->inputs)
            if (slot->use == USE_LISTS && !op_goes(o->surgery, op))
                mend_list(o, op, slot);
    }
}

int operation_begin(const Proposal *proposal, const Program *program, SurgeryPlan *plan,
                    Operation *out, Err *err)
{
    *out = (Operation){.arena = proposal->arena,
                       .proposal = proposal,
                       .program = program,
                       .surgery = &plan->surgeries[program->index],
                       .plan = plan};
    TRY(flow_find(out->arena, proposal, program, &out->flow, err));
    ends_find(out);
    if (!program->operable && (out->feeds || out->fetches))
        object(out, out->feeds ? out->feeds : out->fetches, false,
               "parts of the model are not shown, so its inputs and outputs cannot change");
    return 0;
}

int surgery_plan(const Proposal *proposal, SurgeryPlan *out, Err *err)
{
    const Model *model = proposal->model;
    *out = (SurgeryPlan){.surgeries =
                             surgeries_new(proposal->arena, model->programs.at, model->programs.n)};
    for (size_t i = 0; i < model->programs.n && !out->objections.n; i++) {
        Operation o;
        if (!model->programs.at[i]->blocks.n)
            continue;
        TRY(operation_begin(proposal, model->programs.at[i], out, &o, err));
        if (!out->objections.n && (o.feeds || o.fetches))
            cut_at_ends(&o);
        if (!out->objections.n)
            remove_proposed(&o);
        if (out->objections.n)
            break;
        rename_vars(&o);
        mend_lists(&o);
        loosen_shapes(&o);
    }
    return 0;
}
