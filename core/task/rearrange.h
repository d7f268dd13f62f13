/* The first stage of converting: choosing, marking what is transposed, and renaming, in a draft. */
#ifndef CKPTFS_REARRANGE_H
#define CKPTFS_REARRANGE_H

#include "core/task/conversion.h"

/* Sets `draft`, `transposed` and `in_place`. The draft may be one that the input's format could not
 * hold. Fails with EINVAL if two items would have one path. */
int rearrange(Conversion *c, Err *err);

#endif
