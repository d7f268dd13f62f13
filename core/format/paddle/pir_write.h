/* Changing a PIR program: the functions of the ProgramCodec that have these names. */
#ifndef CKPTFS_PADDLE_PIR_WRITE_H
#define CKPTFS_PADDLE_PIR_WRITE_H

#include "core/format/paddle/pir.h"

void pir_declare(Arena *arena, Program *program, Str name, DType dtype, Shape shape);
void pir_set(Arena *arena, const Field *field, const Value *value);
void pir_operate(Arena *arena, Program *program, const Surgery *surgery);

#endif
