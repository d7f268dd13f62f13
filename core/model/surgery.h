/* What a commit does to the structure of one program: which of its ops, variables and blocks go,
 * what its variables are called, and what its inputs and outputs are. core/surgery works this out,
 * and a format only writes it down.
 *
 * A surgery knows ops and variables by their numbers, so it also serves a program that is loaded
 * again from the same bytes. */
#ifndef CKPTFS_SURGERY_H
#define CKPTFS_SURGERY_H

#include "core/model/program.h"

/* An input or an output of the program. */
typedef struct {
    const Var *var;
    const Op *op; /* the op that feeds or fetches it already, or NULL */
} End;

typedef struct {
    End *at;
    size_t n, cap;
    bool changed; /* if this is false, the format leaves the ends as they are */
} Ends;

/* A result that has become an input. Its op stays for the sake of its other results, and makes a
 * variable of the same type under another name. */
typedef struct {
    const Op *op;
    const Var *var;
    Str name;
} Detachment;

typedef struct {
    const Program *program;
    bool *op_goes, *var_goes; /* by number; what is in a block that goes is marked too */
    bool *block_goes;         /* by index */
    Str *new_names;           /* by the variable's number; zeroed if it keeps its name */
    /* By the variable's number: it is no tensor, and the sizes that its type gives to the tensors
     * inside it are to be left open. */
    bool *sizes_open;
    Ends feeds, fetches;
    VEC(Detachment) detachments;
} Surgery;

/* Makes one empty surgery for each program. */
Surgery *surgeries_new(Arena *arena, Program *const *programs, size_t n);
bool surgery_changes(const Surgery *s);

static inline bool op_goes(const Surgery *s, const Op *op)
{
    return s->op_goes[op->number];
}
/* An op that feeds is placed anew when the inputs change, and an op that fetches when the outputs
 * do. */
static inline bool op_keeps_place(const Surgery *s, const Op *op)
{
    return !op_goes(s, op) && !(op->role == OP_FEEDS && s->feeds.changed) &&
           !(op->role == OP_FETCHES && s->fetches.changed);
}
/* `var` may be NULL, or a variable that a format has declared since the surgery was made. */
static inline bool var_goes(const Surgery *s, const Var *var)
{
    return var && var->number < s->program->vars.n && s->var_goes[var->number];
}
/* `var` may be a variable that a format has declared since the surgery was made. */
static inline Str var_name_after(const Surgery *s, const Var *var)
{
    bool renamed = var->number < s->program->vars.n && s->new_names[var->number].at;
    return renamed ? s->new_names[var->number] : var->name;
}
/* The name that an op's result is to have. It is not the variable's if the two are detached. */
Str result_name_after(const Surgery *s, const Op *op, const Var *var);
/* The index that each block is to have, by its present index. */
size_t *block_indexes_after(Arena *arena, const Surgery *s);

#endif
