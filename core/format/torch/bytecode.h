/* The lite interpreter's bytecode and TorchScript's source, as a read-only program. */
#ifndef CKPTFS_TORCH_BYTECODE_H
#define CKPTFS_TORCH_BYTECODE_H

#include "core/model/model.h"
#include "core/pickle/pickle.h"

/* The version, the sources and the methods go to the model's one program, which is added if the
 * model has none. */
void bytecode_set_version(Model *model, int64_t version);
void bytecode_add_source(Model *model, Str path, Str text);
Block *bytecode_add_method(Model *model, Str name);

/* What an instruction's X may point to. */
typedef struct {
    StrVec operators; /* such as aten::add.Tensor */
    VEC(Value) constants;
} MethodTables;

void bytecode_add_operator(Model *model, MethodTables *tables, Str name, Str overload);
/* A call of an operator is an op of that operator's type. */
void bytecode_add_instruction(Model *model, Block *method, const MethodTables *tables, Str opcode,
                              int64_t x, int64_t n);
Str bytecode_opcode_name(Model *model, unsigned opcode);
void bytecode_finish(Model *model);

/* Adds the methods in a bytecode.pkl. */
int bytecode_load_pickle(Model *model, Pickle *pickle, Err *err);

#endif
