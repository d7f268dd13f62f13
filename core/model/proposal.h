/* The edits that are put forward for one commit, as far as a program can care about them. A format
 * judges them against each other before anything is drafted. A proposal borrows all that it is
 * given. */
#ifndef CKPTFS_PROPOSAL_H
#define CKPTFS_PROPOSAL_H

#include "core/model/model.h"

typedef struct {
    Layout layout;
    bool cast; /* the tensor's declarations are to follow its dtype */
} ProposedLayout;

/* A cause is whatever tells the caller which of its edits an objection is to. It is never NULL. */
typedef struct {
    Str name;
    const void *cause;
} ProposedName;

typedef struct {
    Arena *arena;
    const Model *model;
    Map values, layouts, additions;
    Map removals;  /* by the address of an op or a variable: the cause */
    Map new_names; /* by the address of a variable: a ProposedName */
} Proposal;

static inline void propose_value(Proposal *p, const Field *field, const Value *value)
{
    map_put_by_address(p->arena, &p->values, field, value);
}

static inline void propose_layout(Proposal *p, const Item *item, const ProposedLayout *layout)
{
    map_put_by_address(p->arena, &p->layouts, item, layout);
}

static inline void propose_addition(Proposal *p, Str key)
{
    *map_slot(p->arena, &p->additions, key) = p;
}

/* A stored variable goes with its tensor, and so from every program. */
void propose_var_removal(Proposal *p, const Var *var, const void *cause);
void propose_op_removal(Proposal *p, const Op *op, const void *cause);
void propose_name(Proposal *p, const Var *var, Str name, const void *cause);

/* The cause, or NULL if the op or variable is not proposed to go. */
static inline const void *proposed_removal(const Proposal *p, const void *op_or_var)
{
    return map_get_by_address(&p->removals, op_or_var);
}

/* Gives the field's own value if no other is proposed. */
static inline const Value *proposed_value(const Proposal *p, const Field *field)
{
    const Value *value = map_get_by_address(&p->values, field);
    return value ? value : &field->value;
}

/* Gives the tensor's own layout if no other is proposed. */
static inline ProposedLayout proposed_layout(const Proposal *p, const Item *item)
{
    const ProposedLayout *layout = map_get_by_address(&p->layouts, item);
    return layout ? *layout
                  : (ProposedLayout){.layout = layout_of(item->tensor->dtype, item->tensor->shape)};
}

static inline bool proposal_adds(const Proposal *p, Str key)
{
    return map_get(&p->additions, key);
}

#endif
