/* What a program's inputs and outputs are to be. */
#ifndef CKPTFS_SURGERY_ENDS_H
#define CKPTFS_SURGERY_ENDS_H

#include "core/surgery/operation.h"

/* Sets the surgery's feeds and fetches, and the operation's `feeds`, `fetches` and `feeding`. An op
 * that fed or fetched what is left out of the written ones is marked as going. */
void ends_find(Operation *o);

#endif
