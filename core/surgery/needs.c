/* The needs are found in one walk from the last op to the first. Where several ops write a
 * variable, each writer that comes before a reader is needed, as any of them may change only a part
 * of it. */
#include "core/surgery/needs.h"

typedef struct {
    const Operation *o;
    bool *needed;         /* by the op's number */
    bool *read;           /* by the variable's number */
    bool *memory_is_read; /* by the number of the variable that has the memory */
} Walk;

static void note_read(Walk *w, const Var *var)
{
    w->read[var->number] = true;
    w->memory_is_read[w->o->flow.memory[var->number]->number] = true;
}

static bool gives_what_is_read(const Walk *w, const Use *use)
{
    const Operation *o = w->o;
    if (use->kind == USE_OVERWRITES)
        return w->memory_is_read[o->flow.memory[use->var->number]->number];
    return use->kind == USE_MAKES && w->read[use->var->number] &&
           feeding_of(o, use->var) != FED_NOW;
}

/* A block may run again, so what its ops change outside themselves is kept. */
static bool has_effect_in_block(const Walk *w, const Op *op)
{
    bool makes = false;
    EACH_USE (use, &w->o->flow, op) {
        if (use->kind == USE_OVERWRITES || (use_writes(use) && use->var->block != op->block))
            return true;
        makes |= use->kind == USE_MAKES;
    }
    return !makes;
}

static bool is_needed(const Walk *w, const Op *op)
{
    const Operation *o = w->o;
    if (op->role == OP_FETCHES)
        return !op_goes(o->surgery, op) && !proposed_removal(o->proposal, op);
    EACH_USE (use, &o->flow, op)
        if (gives_what_is_read(w, use))
            return true;
    for (size_t b = 0; b < op->blocks.n; b++)
        if (!op_owns(op, b) || op->blocks.at[b]->is_shared)
            return true;
    return op->block->index ? has_effect_in_block(w, op) : !o->surgery->fetches.n;
}

static void walk_block(Walk *w, const Block *block)
{
    Uses results = block->index ? block_results(w->o->arena, block) : (Uses){0};
    EACH (const Use, use, results)
        note_read(w, use->var);
    for (size_t i = block->ops.n; i--;) {
        const Op *op = block->ops.at[i];
        if (!(w->needed[op->number] = is_needed(w, op)))
            continue;
        for (size_t b = 0; b < op->blocks.n; b++)
            if (op_owns(op, b))
                walk_block(w, op->blocks.at[b]);
        EACH_USE (use, &w->o->flow, op)
            if (use->op == op && use_reads(use))
                note_read(w, use->var);
    }
}

const bool *needs_find(const Operation *o)
{
    const Program *program = o->program;
    Walk w = {o, NEW_ARRAY(o->arena, bool, program->ops.n),
              NEW_ARRAY(o->arena, bool, program->vars.n),
              NEW_ARRAY(o->arena, bool, program->vars.n)};
    /* A new output is the value as its op makes it, before any other overwrites it. */
    EACH (const End, end, o->surgery->fetches)
        if (end->var)
            w.read[end->var->number] = true;
    for (size_t i = 0; i < program->vars.n; i++)
        w.read[i] |= program->vars.at[i]->why_needed != NULL;
    for (size_t b = program->blocks.n; b--;)
        if (!program->blocks.at[b]->owner)
            walk_block(&w, program->blocks.at[b]);
    return w.needed;
}
