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

typedef struct {
    Arena *arena;
    const Model *model;
    Map values, layouts, additions;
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

/* These two give the model's own where nothing else is proposed. */
static inline const Value *proposed_value(const Proposal *p, const Field *field)
{
    const Value *value = map_get_by_address(&p->values, field);
    return value ? value : &field->value;
}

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
