/* Changing which names an ONNX program has. These change its messages, and not its blocks, which go
 * on telling what each name meant in the file. */
#ifndef CKPTFS_ONNX_NAMES_H
#define CKPTFS_ONNX_NAMES_H

#include "core/format/onnx/graphs.h"

/* By the address of a variable, its new name as a Str. One that goes has a zeroed Str. */
typedef Map NewNames;

/* Fails with EINVAL if a value of `block` with this name would hide another, or be hidden. `var` is
 * the one that is to have the name, or NULL for a new one. */
int names_check_free(const Block *block, const Var *var, Str name, const NewNames *names, Err *err);
/* Renames each variable wherever it is named, and drops the declarations of those that go. */
void names_apply(const Program *program, const NewNames *names);

#endif
