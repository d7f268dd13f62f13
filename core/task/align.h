/* Which ops and variables of two programs stand for each other. Below an arena guard. */
#ifndef CKPTFS_TASK_ALIGN_H
#define CKPTFS_TASK_ALIGN_H

#include "core/model/program.h"

/* Each array is indexed by side and then by number or index, and holds the counterpart or NULL. */
typedef struct {
    const Program *programs[2];
    const Op **ops[2];
    const Var **vars[2];
    const Block **blocks[2];
} Alignment;

/* Only the names of stored variables and of inputs count, as exporters number all others in order.
 * Paired ops have one type, and keep their order. */
Alignment align_programs(Arena *arena, const Program *a, const Program *b);

#endif
