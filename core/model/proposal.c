#include "core/model/proposal.h"

/* A removal that is proposed twice keeps its first cause. */
static void propose_removal(Proposal *p, const void *op_or_var, const void *cause)
{
    if (!proposed_removal(p, op_or_var))
        map_put_by_address(p->arena, &p->removals, op_or_var, cause);
}

void propose_var_removal(Proposal *p, const Var *var, const void *cause)
{
    propose_removal(p, var, cause);
    for (const Var *each = var->item ? var->item->var : NULL; each; each = each->next_declaration)
        propose_removal(p, each, cause);
}

void propose_op_removal(Proposal *p, const Op *op, const void *cause)
{
    propose_removal(p, op, cause);
    if (op->role == OP_DECLARES && op_first_result(op))
        propose_var_removal(p, op_first_result(op), cause);
}

void propose_name(Proposal *p, const Var *var, Str name, const void *cause)
{
    map_put_by_address(p->arena, &p->new_names, var,
                       arena_copy(p->arena, &(ProposedName){name, cause}, sizeof(ProposedName)));
}
