/* Converting to another format. What both formats can hold is carried into a new file, and the
 * rest is named in remarks. */
#ifndef CKPTFS_CARRY_H
#define CKPTFS_CARRY_H

#include "core/task/conversion.h"

int carry_model(const Conversion *c, Err *err);

#endif
