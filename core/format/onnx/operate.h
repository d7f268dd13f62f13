/* Carrying out a surgery on an ONNX program. This changes its messages, and not its blocks, which
 * go on telling what each name meant in the file. */
#ifndef CKPTFS_ONNX_OPERATE_H
#define CKPTFS_ONNX_OPERATE_H

#include "core/format/onnx/graphs.h"
#include "core/model/surgery.h"

/* Fails with EINVAL if a value of `block` with this name would hide another, or be hidden. `var` is
 * the variable that is to have the name, or NULL for a new variable. */
int onnx_check_free(const Surgery *s, const Block *block, const Var *var, Str name, Err *err);
/* Declares a variable as a tensor of unknown dtype and shape, unless it has a declaration. */
void onnx_declare(Arena *arena, const Var *var);
void onnx_operate(Arena *arena, const Program *program, const Surgery *s);

#endif
