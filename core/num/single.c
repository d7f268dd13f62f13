#include "core/num/single.h"

#include "core/base/vector.h"

#include <math.h>

/* float32's sign bit, and its infinity. */
static const uint32_t SIGN = 0x80000000, INFINITE = 0x7f800000;

static inline uint32_t bits_of(float single)
{
    uint32_t bits;
    memcpy(&bits, &single, 4);
    return bits;
}

/* The compiler makes vectors only of loads and stores that have their own types, and of choices
 * that are not branches. */
typedef uint16_t __attribute__((aligned(1), may_alias)) Bits16;
typedef uint32_t __attribute__((aligned(1), may_alias)) Bits32;
typedef double __attribute__((aligned(1), may_alias)) Double;

static inline uint32_t choose(bool first, uint32_t a, uint32_t b)
{
    return (a & -(uint32_t)first) | (b & ((uint32_t)first - 1));
}

VECTORIZED static void from_bfloat16(const Bits16 *restrict from, Bits32 *restrict to, size_t n)
{
    for (size_t i = 0; i < n; i++)
        to[i] = (uint32_t)from[i] << 16;
}

VECTORIZED static bool to_bfloat16(const Bits32 *restrict from, Bits16 *restrict to, size_t n)
{
    uint32_t overflowed = 0;
    for (size_t i = 0; i < n; i++) {
        uint32_t bits = from[i], magnitude = bits & ~SIGN;
        uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
        overflowed |= magnitude - 0x7f7f8000 < 0x8000;
        to[i] = (uint16_t)choose(magnitude > INFINITE, 0x7fc0, rounded);
    }
    return !overflowed;
}

/* A subnormal float16 is its code times 2^-24. A NaN keeps its payload, and becomes quiet. */
VECTORIZED static void from_float16(const Bits16 *restrict from, Bits32 *restrict to, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        uint32_t code = from[i] & 0x7fffU, sign = (from[i] & 0x8000U) << 16;
        uint32_t small = bits_of((float)(int32_t)code * 0x1p-24F),
                 normal = (code << 13) + (112U << 23),
                 beyond = INFINITE | code << 13 | (uint32_t)(code > 0x7c00) << 22;
        to[i] = sign | choose(code < 0x400, small, choose(code < 0x7c00, normal, beyond));
    }
}

/* Floats near 0.5 are 2^-24 apart, so adding that rounds a small value to a subnormal's code. */
VECTORIZED static bool to_float16(const Bits32 *restrict from, Bits16 *restrict to, size_t n)
{
    const uint32_t smallest_normal = 113U << 23, first_too_large = 0x477ff000;
    uint32_t overflowed = 0;
    for (size_t i = 0; i < n; i++) {
        uint32_t magnitude = from[i] & ~SIGN, sign = (from[i] & SIGN) >> 16;
        uint32_t small = bits_of(single_of(magnitude) + 0.5F) - bits_of(0.5F),
                 normal = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13,
                 beyond = choose(magnitude > INFINITE, 0x7e00 | (magnitude >> 13 & 0x3ff), 0x7c00);
        overflowed |= magnitude - first_too_large < INFINITE - first_too_large;
        to[i] = (uint16_t)(sign | choose(magnitude < smallest_normal, small,
                                         choose(magnitude < first_too_large, normal, beyond)));
    }
    return !overflowed;
}

VECTORIZED static bool from_float64(const Double *restrict from, Bits32 *restrict to, size_t n)
{
    uint32_t overflowed = 0;
    for (size_t i = 0; i < n; i++) {
        to[i] = bits_of((float)from[i]);
        overflowed |= ((to[i] & ~SIGN) == INFINITE) & (fabs(from[i]) != INFINITY);
    }
    return !overflowed;
}

VECTORIZED static void to_float64(const Bits32 *restrict from, Double *restrict to, size_t n)
{
    for (size_t i = 0; i < n; i++)
        to[i] = single_of(from[i]);
}

bool single_converts(DType dtype)
{
    return dtype == DT_FLOAT16 || dtype == DT_BFLOAT16 || dtype == DT_FLOAT32 ||
           dtype == DT_FLOAT64;
}

bool single_from(DType dtype, const void *from, void *singles, size_t n)
{
    if (dtype == DT_FLOAT64)
        return from_float64(from, singles, n);
    if (dtype == DT_FLOAT32)
        memcpy(singles, from, 4 * n);
    else
        (dtype == DT_FLOAT16 ? from_float16 : from_bfloat16)(from, singles, n);
    return true;
}

bool single_to(DType dtype, const void *singles, void *to, size_t n)
{
    if (dtype == DT_FLOAT64)
        to_float64(singles, to, n);
    else if (dtype == DT_FLOAT32)
        memcpy(to, singles, 4 * n);
    else
        return (dtype == DT_FLOAT16 ? to_float16 : to_bfloat16)(singles, to, n);
    return true;
}
