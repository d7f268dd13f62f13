/* What a new shape for an input does to the shapes that are declared after it. */
#ifndef CKPTFS_SURGERY_LOOSEN_H
#define CKPTFS_SURGERY_LOOSEN_H

#include "core/surgery/operation.h"

/* Where a number in an input's shape changes, adds edits that leave open each declared dimension
 * that may depend on it. A shape that has a proposed value of its own keeps that value. */
void loosen_shapes(Operation *o);

#endif
