/* What new inputs and outputs do to the ops around them. */
#ifndef CKPTFS_SURGERY_CUT_H
#define CKPTFS_SURGERY_CUT_H

#include "core/surgery/operation.h"

/* An op cannot stay as it is if it makes a new input, reads a value that is no longer there, or
 * overwrites a new output. It is marked as going if no output needs it. Otherwise it is detached
 * from the input, or there is an objection. */
void cut_at_ends(Operation *o);

#endif
