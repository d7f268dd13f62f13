/* Changing a ProgramDesc: the functions of the ProgramCodec that have these names. */
#ifndef CKPTFS_PADDLE_DESC_WRITE_H
#define CKPTFS_PADDLE_DESC_WRITE_H

#include "core/format/paddle/desc.h"

void desc_declare(Arena *arena, Program *program, Str name, DType dtype, Shape shape);
void desc_set(Arena *arena, const Field *field, const Value *value);
void desc_operate(Arena *arena, Program *program, const Surgery *surgery);

#endif
