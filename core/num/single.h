/* The conversions that models make most, between float32 and its neighbours, in vector
 * instructions. They give the values that number.h does. No pointer need be aligned, and the two
 * runs must not overlap. */
#ifndef CKPTFS_SINGLE_H
#define CKPTFS_SINGLE_H

#include "core/num/dtype.h"

/* Whether the two functions below take this dtype: float16, bfloat16, float32 or float64. */
bool single_converts(DType dtype);
/* Each turns `n` numbers into float32, or out of it, to nearest even. False if a finite one
 * overflows. */
bool single_from(DType dtype, const void *from, void *singles, size_t n);
bool single_to(DType dtype, const void *singles, void *to, size_t n);

#endif
