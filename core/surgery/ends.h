/* What a program's inputs and outputs are to be. */
#ifndef CKPTFS_SURGERY_ENDS_H
#define CKPTFS_SURGERY_ENDS_H

#include "core/surgery/operation.h"

/* Sets the surgery's feeds and fetches, and the operation's `feeds`, `fetches` and `feeding`. An op
 * that feeds or fetches is marked as going if the newly written list leaves its value out. */
void ends_find(Operation *o);

#endif
