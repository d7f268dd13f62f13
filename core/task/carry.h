/* Converting to another format: what both can hold is carried into a new file, and the rest named.
 */
#ifndef CKPTFS_CARRY_H
#define CKPTFS_CARRY_H

#include "core/task/conversion.h"

int carry_model(const Conversion *c, Err *err);

#endif
