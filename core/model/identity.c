#include "core/model/identity.h"

typedef struct {
    const Draft *draft;
    Map item_of; /* by the address of a stored variable: the item of the draft's model */
    Map heir_of; /* by the address of an old variable: the new one */
} Inheritance;

static void inherit_vars(Inheritance *in, Block *block, const Block *old)
{
    for (size_t i = 0; i < old->vars.n; i++) {
        const Var *var = old->vars.at[i];
        const Item *item = map_get_by_address(&in->item_of, var),
                   *kept = item ? draft_kept(in->draft, item) : NULL;
        Var *heir = item && !kept ? NULL : map_get(&block->var_named, kept ? kept->key : var->name);
        if (heir) {
            heir->identity = var->identity;
            map_put_by_address(in->draft->arena, &in->heir_of, var, heir);
        }
    }
}

/* The variable that an op declares, or NULL. */
static const Var *declared_by(const Op *op)
{
    const Value *names = op->outputs.n ? &op->outputs.at[0].value : NULL;
    return names && names->list.n ? map_get(&op->block->var_named, names->list.at[0].text) : NULL;
}

/* An op that declares a variable comes and goes with that variable. No draft adds, removes or
 * reorders the others. */
static void inherit_ops(Inheritance *in, Block *block, const Block *old)
{
    Map declarer_of = {0};
    for (size_t i = 0; i < old->ops.n; i++) {
        const Op *op = old->ops.at[i];
        const Var *heir = op->declares ? map_get_by_address(&in->heir_of, declared_by(op)) : NULL;
        if (heir)
            map_put_by_address(in->draft->arena, &declarer_of, heir, op);
    }
    for (size_t i = 0, k = 0; i < block->ops.n; i++) {
        Op *op = block->ops.at[i];
        while (k < old->ops.n && old->ops.at[k]->declares)
            k++;
        const Op *was = op->declares     ? map_get_by_address(&declarer_of, declared_by(op))
                        : k < old->ops.n ? old->ops.at[k++]
                                         : NULL;
        if (was && value_eq(&was->type.value, &op->type.value))
            op->identity = was->identity;
    }
}

static void inherit_program(Inheritance *in, Program *program, const Program *old)
{
    program->last_identity += old->last_identity;
    for (size_t b = 0; b < program->blocks.n; b++) {
        Block *block = program->blocks.at[b];
        for (size_t i = 0; i < block->vars.n; i++)
            block->vars.at[i]->identity += old->last_identity;
        for (size_t i = 0; i < block->ops.n; i++)
            block->ops.at[i]->identity += old->last_identity;
        if (b < old->blocks.n) {
            inherit_vars(in, block, old->blocks.at[b]);
            inherit_ops(in, block, old->blocks.at[b]);
        }
    }
}

void identities_inherit(Model *next, const Draft *draft)
{
    const Model *old = draft->model;
    Inheritance in = {.draft = draft};
    EACH_ITEM (item, old->root)
        for (const Var *var = item->var; var; var = var->next_declaration)
            map_put_by_address(draft->arena, &in.item_of, var, item);
    for (size_t i = 0; i < MIN(next->programs.n, old->programs.n); i++)
        inherit_program(&in, next->programs.at[i], old->programs.at[i]);
}
