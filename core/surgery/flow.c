#include "core/surgery/flow.h"

const Var *flow_value(const Block *block, Str name, const Op *user)
{
    const Var *var = block_find_var(block, name, user);
    var = var || !user ? var : block_find_var(block, name, NULL);
    for (const Var *outer = var; outer && block->program->naming == NAMES_BY_PROGRAM;) {
        var = outer;
        outer = var->block->owner ? block_find_var(var->block->owner->block, name, NULL) : NULL;
        outer = outer && outer->block->index < var->block->index ? outer : NULL;
    }
    return var;
}

Uses block_results(Arena *arena, const Block *block)
{
    const Field *names = fields_get(&block->extras, "fetches");
    Uses uses = {0};
    for (size_t i = 0; names && i < names->value.list.n; i++) {
        const Var *var = flow_value(block, names->value.list.at[i].text, NULL);
        if (var)
            PUSH(arena, &uses, (Use){var, USE_READS, block->owner, NULL});
    }
    return uses;
}

bool op_reads(const Flow *flow, const Op *op, const Var *var)
{
    EACH_USE (use, flow, op)
        if (use->var == var && use_reads(use))
            return true;
    return false;
}

typedef struct {
    Arena *arena;
    const Proposal *proposal;
    Flow *flow;
} Finder;

/* An attribute may hold one name, where a slot has a list. */
static void add_uses(Finder *f, const Op *op, const Fields *fields, UseKind by_role)
{
    EACH (const Field, field, *fields) {
        UseKind kind = field->use ? field->use : by_role;
        const Value *value = kind ? proposed_value(f->proposal, field) : NULL;
        bool single = value && value->type == VALUE_STRING;
        for (size_t i = 0; value && i < (single ? 1 : value->list.n); i++) {
            const Var *var = flow_value(op->block, single ? value->text : value->list.at[i].text,
                                        kind == USE_MAKES ? NULL : op);
            if (var)
                PUSH(f->arena, &f->flow->uses[op->number], (Use){var, kind, op, field});
        }
    }
}

/* A loop's variable is read though no op of its body reads it, as the body may never run. */
static void read_what_is_kept(Finder *f, const Op *op)
{
    Map made = {0};
    EACH_USE (use, f->flow, op)
        if (use->kind == USE_MAKES)
            map_put_by_address(f->arena, &made, use->var, use->var);
    EACH (Use, use, f->flow->uses[op->number])
        if (use->kind == USE_LISTS && map_get_by_address(&made, use->var))
            use->kind = USE_READS;
}

static void share_memory(Flow *flow, const Op *op)
{
    EACH_USE (use, flow, op) {
        const Var *result = use->kind == USE_OVERWRITES ? op_first_result(op) : NULL;
        if (result)
            flow->memory[result->number] = flow->memory[use->var->number];
    }
}

static void reach_out(Finder *f, const Op *owner, Uses inner)
{
    EACH (const Use, use, inner) {
        Use outer = *use;
        if (use->kind == USE_OVERWRITES)
            outer.var = f->flow->memory[use->var->number];
        if (outer.var->block->index <= owner->block->index && use->kind != USE_LISTS)
            PUSH(f->arena, &f->flow->uses[owner->number], outer);
    }
}

static int add_block(Finder *f, const Block *block, int depth, Err *err)
{
    if (depth > MOST_NESTING)
        return REFUSE(err, "the program's blocks nest deeper than the limit of %d", MOST_NESTING);
    for (size_t i = 0; i < block->ops.n; i++) {
        const Op *op = block->ops.at[i];
        add_uses(f, op, &op->inputs, USE_READS);
        add_uses(f, op, &op->attrs, USE_BY_ROLE);
        add_uses(f, op, &op->outputs, USE_MAKES);
        share_memory(f->flow, op);
        if (op->blocks.n)
            read_what_is_kept(f, op);
        for (size_t b = 0; b < op->blocks.n; b++) {
            const Block *inner = op->blocks.at[b];
            if (!op_owns(op, b))
                continue;
            TRY(add_block(f, inner, depth + 1, err));
            for (size_t k = 0; k < inner->ops.n; k++)
                reach_out(f, op, f->flow->uses[inner->ops.at[k]->number]);
            reach_out(f, op, block_results(f->arena, inner));
        }
    }
    return 0;
}

int flow_find(Arena *arena, const Proposal *proposal, const Program *program, Flow *out, Err *err)
{
    Finder f = {arena, proposal, out};
    *out = (Flow){program, NEW_ARRAY(arena, Uses, program->ops.n),
                  NEW_ARRAY(arena, const Var *, program->vars.n)};
    for (size_t i = 0; i < program->vars.n; i++)
        out->memory[i] = program->vars.at[i];
    for (size_t b = 0; b < program->blocks.n; b++)
        TRY(program->blocks.at[b]->owner ? 0 : add_block(&f, program->blocks.at[b], 0, err));
    return 0;
}
