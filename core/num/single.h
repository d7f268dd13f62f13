/* The conversions that models make most, between float32 and its neighbours, in vector
 * instructions. They give the values that number.h does. No pointer need be aligned, and the two
 * runs must not overlap. */
#ifndef CKPTFS_SINGLE_H
#define CKPTFS_SINGLE_H

#include "core/num/dtype.h"

/* The float32 that has these bits. */
static inline __attribute__((always_inline)) float single_of(uint32_t bits)
{
    float single;
    memcpy(&single, &bits, 4);
    return single;
}

/* Whether single_from() and single_to() take a dtype: float16, bfloat16, float32 or float64. */
bool single_converts(DType dtype);
/* Turns `n` numbers into float32, to nearest even. False if a finite one overflows. */
bool single_from(DType dtype, const void *from, void *singles, size_t n);
/* Turns `n` float32 numbers into `dtype`, to nearest even. False if a finite one overflows. */
bool single_to(DType dtype, const void *singles, void *to, size_t n);

#endif
