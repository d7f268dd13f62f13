#include "core/model/identity.h"

typedef struct {
    Arena *arena;
    const Surgery *surgery;
    const Block **forebears; /* by the index of a new block: the old block, or NULL */
} Inheritance;

typedef VEC(Op *) Ops;

/* The ops that share a key, in their order in the old block and in the new block. */
typedef struct {
    Ops old, fresh;
} Kin;

/* An op is known by its type and by what it makes or fetches. `s` is NULL for an op of the new
 * model. */
static Str key_of(Arena *arena, const Surgery *s, const Op *op)
{
    const Var *result = op->role == OP_FETCHES ? NULL : op_first_result(op);
    Buf key = {.arena = arena};
    buf_str(&key, op->type.value.text);
    buf_byte(&key, '\n');
    if (result)
        buf_str(&key, s ? result_name_after(s, op, result) : result->name);
    else if (op->fetched.at)
        buf_str(&key, op->fetched);
    return buf_view(&key);
}

static Kin *kin_of(Arena *arena, Map *kins, Str key)
{
    Kin **kin = (Kin **)map_slot(arena, kins, key);
    return *kin = *kin ? *kin : NEW(arena, Kin);
}

static void inherit_op(Inheritance *in, Op *op, const Op *old)
{
    op->identity = old->identity;
    for (size_t i = 0; i < MIN(op->blocks.n, old->blocks.n); i++)
        if (op_owns(op, i) && op_owns(old, i))
            in->forebears[op->blocks.at[i]->index] = old->blocks.at[i];
}

static bool have_same_types(Ops a, Ops b)
{
    for (size_t i = 0; a.n == b.n && i < a.n; i++)
        if (!value_eq(&a.at[i]->type.value, &b.at[i]->type.value))
            return false;
    return a.n == b.n;
}

/* Undoing a rename changes keys with no surgery to say so. So the ops that their keys leave
 * unpaired are paired in order, if both blocks have the same types of op in the same places. */
static void inherit_ops(Inheritance *in, const Block *block, const Block *old)
{
    Map kins = {0};
    Ops all[2] = {0};
    Kin **kin_at[2] = {NEW_ARRAY(in->arena, Kin *, old->ops.n),
                       NEW_ARRAY(in->arena, Kin *, block->ops.n)};
    for (size_t side = 0; side < 2; side++) {
        const Block *from = side ? block : old;
        for (size_t i = 0; i < from->ops.n; i++) {
            Op *op = from->ops.at[i];
            if (!side && op_goes(in->surgery, op))
                continue;
            Kin *kin = kin_of(in->arena, &kins, key_of(in->arena, side ? NULL : in->surgery, op));
            kin_at[side][all[side].n] = kin;
            PUSH(in->arena, side ? &kin->fresh : &kin->old, op);
            PUSH(in->arena, &all[side], op);
        }
    }
    bool in_step = have_same_types(all[0], all[1]);
    for (size_t i = 0; i < all[1].n; i++) {
        const Kin *kin = kin_at[1][i];
        if (kin->old.n == kin->fresh.n && kin->fresh.at[0] == all[1].at[i])
            for (size_t k = 0; k < kin->old.n; k++)
                inherit_op(in, kin->fresh.at[k], kin->old.at[k]);
        else if (in_step && !kin->old.n && !kin_at[0][i]->fresh.n)
            inherit_op(in, all[1].at[i], all[0].at[i]);
    }
}

static void inherit_block(Inheritance *in, Block *block, const Block *old)
{
    block->identity = old->identity;
    for (size_t i = 0; i < old->vars.n; i++) {
        const Var *var = old->vars.at[i];
        Var *heir = map_get(&block->var_named, var_name_after(in->surgery, var));
        if (heir && !var_goes(in->surgery, var))
            heir->identity = var->identity;
    }
    inherit_ops(in, block, old);
}

/* A block comes after the block whose op runs it. Blocks that no op runs keep their order. */
static void inherit_program(Arena *arena, Program *program, const Surgery *surgery)
{
    const Program *old = surgery->program;
    Inheritance in = {arena, surgery, NEW_ARRAY(arena, const Block *, program->blocks.n)};
    program->last_identity += old->last_identity;
    for (size_t i = 0; i < program->vars.n; i++)
        program->vars.at[i]->identity += old->last_identity;
    for (size_t i = 0; i < program->ops.n; i++)
        program->ops.at[i]->identity += old->last_identity;
    for (size_t b = 0, loose = 0; b < program->blocks.n; b++) {
        Block *block = program->blocks.at[b];
        block->identity += old->last_identity;
        while (loose < old->blocks.n && old->blocks.at[loose]->owner)
            loose++;
        if (!block->owner && loose < old->blocks.n)
            in.forebears[b] = old->blocks.at[loose++];
        if (in.forebears[b])
            inherit_block(&in, block, in.forebears[b]);
    }
}

void identities_inherit(Model *next, Draft *draft)
{
    draft_finish_programs(draft);
    for (size_t i = 0; i < MIN(next->programs.n, draft->model->programs.n); i++) {
        Arena *scratch = arena_child(draft->arena);
        inherit_program(scratch, next->programs.at[i], &draft->surgeries[i]);
        arena_free(scratch);
    }
}
