/* Removing the ops and variables that are proposed to go, as far as nothing else needs them. */
#ifndef CKPTFS_SURGERY_REMOVAL_H
#define CKPTFS_SURGERY_REMOVAL_H

#include "core/surgery/operation.h"

/* Marks the ops and variables that can go, and objects to the rest. The results of an op go with
 * it. */
void remove_proposed(Operation *o);

#endif
