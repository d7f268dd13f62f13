/* What Paddle wants of a program and the tensors that it declares. */
#ifndef CKPTFS_PADDLE_RULES_H
#define CKPTFS_PADDLE_RULES_H

#include "core/format/format.h"

/* Fails if the release that wrote the program could not parse it with this dtype in it. */
int paddle_check_dtype(const Program *program, DType dtype, Err *err);

extern const ProgramRules paddle_rules;

/* Whether a program has a variable of this name that is not one of the model's tensors. */
bool paddle_names_other_variable(const Model *model, Str key);

/* The name without the "_deepcopy_3" that Paddle appends when a layer is copied. */
Str paddle_original_name(Str name);

#endif
