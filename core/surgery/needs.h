/* Which ops a program's outputs need. */
#ifndef CKPTFS_SURGERY_NEEDS_H
#define CKPTFS_SURGERY_NEEDS_H

#include "core/surgery/operation.h"

/* Gives whether each op is needed, by the op's number. ends_find() must have run. A program with no
 * output needs all of its ops. */
const bool *needs_find(const Operation *o);

#endif
