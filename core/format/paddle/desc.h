/* ProgramDesc: the program of Paddle 1 and 2. desc.c loads and saves it, and desc_write.c changes
 * it. The `own` of a program, a block, an op, a slot and an attribute is its message. */
#ifndef CKPTFS_PADDLE_DESC_H
#define CKPTFS_PADDLE_DESC_H

#include "core/format/paddle/codec.h"
#include "core/format/paddle/desc_attr.h"

enum { KIND_DENSE = 7, KIND_FEED = 9, KIND_FETCH = 10 };

/* A variable's `own`. It is NULL once the variable is undeclared. */
typedef struct {
    Pd__Var *var;
    Pd__EarlyVar *early; /* what is saved, if the file has that schema */
} Declaration;

/* Gives NULL if the type is not that of a tensor. */
Pd__Tensor *desc_tensor_of(const Pd__VarType *type);
Pd__Var *desc_new_var(Arena *arena, Str name, int kind, bool persistable);
Var *desc_add_var(Arena *arena, Block *block, Declaration *d);

/* The functions of the ProgramCodec that have these names. */
bool desc_recognizes(Str head);
int desc_load(Arena *arena, Arena *scratch, Str bytes, Program *program, Err *err);
Str desc_save(Arena *arena, const Program *program);

#endif
