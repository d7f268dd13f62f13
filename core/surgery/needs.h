/* Which ops a program's outputs need. */
#ifndef CKPTFS_SURGERY_NEEDS_H
#define CKPTFS_SURGERY_NEEDS_H

#include "core/surgery/operation.h"

/* By the op's number, once the ends are found. A program with no output needs all of its ops. */
const bool *needs_find(const Operation *o);

#endif
