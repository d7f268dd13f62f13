/* Ops are judged from the last to the first, so that a single walk lets an op that has to stay
 * keep the earlier ops that it needs. */
#include "core/surgery/removal.h"

/* What uses a value: an op, or else a block whose output it is. */
typedef struct {
    const Op *op;
    const Block *block;
} User;

typedef struct {
    Operation *o;
    /* The arrays are indexed by the variable's number. */
    User *reader;        /* the next user that reads it */
    User *memory_reader; /* the next user that reads its memory */
    const Op **maker;    /* an op that stays and makes it */
} Removal;

static void object_to_use(Operation *o, const void *cause, User user, const char *what)
{
    if (user.op)
        object(o, cause, true, "it is removed, but op %zu of block %zu still uses %s: %s",
               user.op->index, user.op->block->index, what, op_label(o->arena, user.op));
    else
        object(o, cause, true, "it is removed, but %s is an output of block %zu", what,
               user.block->index);
}

static void note_reader(Removal *r, const Var *var, User user)
{
    r->reader[var->number] = r->memory_reader[r->o->flow.memory[var->number]->number] = user;
}

/* A stored variable has its value whether or not an op updates it, and an input is fed. */
static User user_of_result(const Removal *r, const Op *op, const Use *use)
{
    const Operation *o = r->o;
    const Var *var = use->var;
    Feeding feeding = feeding_of(o, var);
    if (!use_writes(use) || feeding == FED_NOW || (op->role == OP_FEEDS && feeding == FED_STILL) ||
        (var->persistable.value.integer && op->role != OP_FETCHES && var->born == 0) ||
        (op->role == OP_FETCHES && var->born == 0) || op->role == OP_DECLARES)
        return (User){0};
    if (use->kind == USE_OVERWRITES)
        var = o->flow.memory[var->number];
    if (var->block != op->block)
        return (User){.op = op->block->owner};
    return (use->kind == USE_OVERWRITES ? r->memory_reader : r->reader)[var->number];
}

static bool can_go(Removal *r, const Op *op, const void *cause)
{
    Operation *o = r->o;
    if (op->role == OP_YIELDS) {
        object(o, cause, true, "it is removed, but its block must end with it");
        return false;
    }
    for (size_t b = 0; b < op->blocks.n; b++) {
        if (!op_owns(op, b) || op->blocks.at[b]->is_shared) {
            object(o, cause, true, "it is removed, but another op runs its block too");
            return false;
        }
    }
    EACH_USE (use, &o->flow, op) {
        User user = user_of_result(r, op, use);
        if (user.op || user.block) {
            object_to_use(o, cause, user,
                          arena_printf(o->arena, "its result '%.*s'", STR_ARG(use->var->name)));
            return false;
        }
    }
    return true;
}

/* An op that declares a variable, or feeds it, goes when the variable does. */
static bool goes_with_var(const Operation *o, const Op *op)
{
    return (op->role == OP_DECLARES || op->role == OP_FEEDS) &&
           proposed_removal(o->proposal, op_first_result(op));
}

static void walk_block(Removal *r, const Block *block)
{
    Operation *o = r->o;
    Uses results = block->index ? block_results(o->arena, block) : (Uses){0};
    EACH (const Use, use, results)
        note_reader(r, use->var, (User){.block = block});
    for (size_t i = block->ops.n; i--;) {
        const Op *op = block->ops.at[i];
        const void *cause = proposed_removal(o->proposal, op);
        if (!op_goes(o->surgery, op) && (goes_with_var(o, op) || (cause && can_go(r, op, cause))))
            remove_op(o, op);
        if (op_goes(o->surgery, op))
            continue;
        for (size_t b = 0; b < op->blocks.n; b++)
            if (op_owns(op, b))
                walk_block(r, op->blocks.at[b]);
        EACH_USE (use, &o->flow, op) {
            if (use->op == op && use->slot && use_reads(use))
                note_reader(r, use->var, (User){.op = op});
            if (use->op == op && use->kind == USE_MAKES)
                r->maker[use->var->number] = op;
        }
    }
}

static void judge_var(Removal *r, const Var *var, const Var *value, const void *cause)
{
    Operation *o = r->o;
    User user = r->reader[value->number];
    const Op *maker = r->maker[value->number];
    if (user.op || user.block || (maker && var->stored))
        object_to_use(o, cause, user.op || user.block ? user : (User){.op = maker}, "it");
    else if (maker)
        object(o, cause, true, "it is removed, but %s makes it", op_label(o->arena, maker));
    else if (var->why_needed)
        object(o, cause, true, "it is removed, but %s", var->why_needed);
    else if (var->block->index && o->program->naming == NAMES_BY_SCOPE && !var->born &&
             !var->stored)
        object(o, cause, true, "it is removed, but it is an input of block %zu", var->block->index);
    else if (o->program->index && o->program->naming == NAMES_BY_SCOPE && !o->program->has_ends &&
             !var->born && !var->stored)
        object(o, cause, true, "it is removed, but it is an input of its function");
    else
        o->surgery->var_goes[var->number] = true;
}

static bool is_used(const Removal *r, const Var *var)
{
    Feeding feeding = feeding_of(r->o, var);
    return r->reader[var->number].op || r->reader[var->number].block || r->maker[var->number] ||
           feeding == FED_STILL || feeding == FED_NOW;
}

static void remove_vars(Removal *r)
{
    Operation *o = r->o;
    const Program *program = o->program;
    bool *orphaned = NEW_ARRAY(o->arena, bool, program->vars.n);
    for (size_t i = 0; i < program->ops.n; i++)
        if (o->surgery->op_goes[i])
            EACH_USE (use, &o->flow, program->ops.at[i])
                orphaned[use->var->number] |=
                    use->kind == USE_MAKES && !use->var->stored &&
                    (use->var->born || !use->var->persistable.value.integer);
    for (size_t i = 0; i < program->vars.n; i++) {
        const Var *var = program->vars.at[i], *value = program->naming == NAMES_BY_PROGRAM
                                                           ? flow_value(var->block, var->name, NULL)
                                                           : var;
        const void *cause = proposed_removal(o->proposal, var);
        bool left = orphaned[value->number] || feeding_of(o, value) == FED_NO_LONGER;
        if (o->surgery->block_goes[var->block->index] || (left && !is_used(r, value)))
            o->surgery->var_goes[i] = true;
        else if (cause)
            judge_var(r, var, value, cause);
    }
}

void remove_proposed(Operation *o)
{
    const Program *program = o->program;
    Removal r = {o, NEW_ARRAY(o->arena, User, program->vars.n),
                 NEW_ARRAY(o->arena, User, program->vars.n),
                 NEW_ARRAY(o->arena, const Op *, program->vars.n)};
    EACH (const End, end, o->surgery->fetches)
        if (end->var && !end->op)
            r.reader[end->var->number].block = program->blocks.at[0];
    for (size_t b = program->blocks.n; b--;)
        if (!program->blocks.at[b]->owner)
            walk_block(&r, program->blocks.at[b]);
    remove_vars(&r);
}
