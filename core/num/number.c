#include "core/num/number.h"

#include "core/num/single.h"

#include <float.h>
#include <math.h>

_Static_assert(LDBL_MANT_DIG >= 64, "long double must hold any 64-bit integer");

/* A floating type of 16 bits or fewer. Codes are given without their sign. */
typedef struct {
    int mantissa, bias;
    unsigned sign;     /* the sign bit */
    unsigned largest;  /* the code of the largest finite value */
    unsigned infinity; /* what infinity becomes */
    unsigned nan;      /* equal to `sign` in the types with no negative zero */
} Small;

static const Small smalls[DT_COUNT] = {
    [DT_FLOAT16] = {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00},
    [DT_BFLOAT16] = {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0},
    [DT_E4M3FN] = {3, 7, 0x80, 0x7e, 0x7e, 0x7f},
    [DT_E4M3FNUZ] = {3, 8, 0x80, 0x7f, 0x80, 0x80},
    [DT_E5M2] = {2, 15, 0x80, 0x7b, 0x7c, 0x7f},
    [DT_E5M2FNUZ] = {2, 16, 0x80, 0x7f, 0x80, 0x80},
};

static double from_bits(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double small_decode(const Small *s, unsigned code)
{
    uint64_t sign = code & s->sign ? 1ULL << 63 : 0;
    unsigned magnitude = code & ~s->sign, exponent = magnitude >> s->mantissa;
    uint64_t fraction = (uint64_t)(magnitude - (exponent << s->mantissa)) << (52 - s->mantissa);
    if (code == s->sign && s->nan == s->sign)
        return NAN;
    if (magnitude > s->largest)
        return from_bits(sign | 0x7ffULL << 52 | (fraction ? fraction | 1ULL << 51 : 0));
    if (exponent == 0)
        return magnitude * from_bits(sign | (uint64_t)(1024 - s->bias - s->mantissa) << 52);
    return from_bits(sign | (uint64_t)(exponent + 1023 - s->bias) << 52 | fraction);
}

static bool small_encode(DType dtype, double value, unsigned *code)
{
    const Small *s = &smalls[dtype];
    uint64_t bits = load_le(&value, 8), fraction = bits & ((1ULL << 52) - 1);
    unsigned sign = bits >> 63 ? s->sign : 0;
    if (isnan(value)) {
        unsigned payload = dtype == DT_FLOAT16 ? (unsigned)(fraction >> 42) : 0;
        *code = dtype == DT_BFLOAT16 ? s->nan : sign | s->nan | payload;
        return true;
    }
    if (isinf(value)) {
        *code = sign | s->infinity;
        return true;
    }
    int exponent = (int)(bits >> 52 & 0x7ff) - 1023 + s->bias;
    int shift = MIN(52 - s->mantissa + MAX(1 - exponent, 0), 60);
    uint64_t whole = fraction | 1ULL << 52;
    uint64_t rounded = (whole + (1ULL << (shift - 1)) - 1 + (whole >> shift & 1)) >> shift;
    uint64_t magnitude = ((uint64_t)MAX(exponent - 1, 0) << s->mantissa) + rounded;
    *code = (unsigned)magnitude | (magnitude || s->nan != s->sign ? sign : 0);
    return magnitude <= s->largest;
}

/* A bare exponent: the sign is dropped, and a value halfway between two powers goes up. */
static bool exponent_encode(double value, unsigned *code)
{
    float single = (float)value;
    uint32_t bits = (uint32_t)load_le(&single, 4) & 0x7fffffff;
    *code = bits <= 0x400000 ? 0 : MIN((bits + 0x400000) >> 23, 0xffU);
    return *code < 0xff || !isfinite(value);
}

bool real_encode(DType dtype, double value, void *to)
{
    if (dtype == DT_FLOAT64) {
        memcpy(to, &value, 8);
        return true;
    }
    if (dtype == DT_FLOAT32) {
        float single = (float)value;
        memcpy(to, &single, 4);
        return !isinf(single) || isinf(value);
    }
    unsigned code;
    bool fits =
        dtype == DT_E8M0FNU ? exponent_encode(value, &code) : small_encode(dtype, value, &code);
    store_le(to, code, dtype_width(dtype));
    return fits;
}

/* Narrows to a double whose last bit tells that more followed, so that a second rounding is right.
 */
static double round_to_odd(long double value)
{
    double near = (double)value;
    if (!isfinite(near) || near == value || (load_le(&near, 8) & 1))
        return near;
    return nextafter(near, value > near ? INFINITY : -INFINITY);
}

bool number_encode(DType dtype, long double value, void *to)
{
    DTypeClass class = dtypes[dtype].class;
    if (class == CLASS_FLOAT) {
        double narrow = dtype == DT_FLOAT64 ? (double)value : round_to_odd(value);
        return real_encode(dtype, narrow, to) && (!isinf(narrow) || isinf(value));
    }
    long double past = class == CLASS_BOOL ? 2
                                           : (long double)(1ULL << (dtypes[dtype].bits - 1)) *
                                                 (class == CLASS_SIGNED ? 1 : 2);
    if (!(value >= (class == CLASS_SIGNED ? -past : 0) && value < past))
        return false;
    uint64_t magnitude = (uint64_t)fabsl(value);
    store_le(to, value < 0 ? -magnitude : magnitude, dtype_width(dtype));
    return (long double)magnitude == fabsl(value);
}

long double number_exact(DType dtype, const void *from)
{
    double real;
    switch (dtypes[dtype].class) {
    case CLASS_BOOL:
        return load_le(from, 1) != 0;
    case CLASS_SIGNED:
        return (long double)load_le_signed(from, dtype_width(dtype));
    case CLASS_FLOAT:
        number_decode(dtype, from, &real, 1);
        return real;
    default:
        return (long double)load_le(from, dtype_width(dtype));
    }
}

static void decode_by_singles(DType dtype, const char *from, double *to, size_t n)
{
    float singles[1024];
    for (size_t done = 0; done < n; done += COUNT(singles)) {
        size_t step = MIN(n - done, COUNT(singles));
        single_from(dtype, from + done * dtype_width(dtype), singles, step);
        single_to(DT_FLOAT64, singles, to + done, step);
    }
}

void number_decode(DType dtype, const void *from, double *to, size_t n)
{
    const char *bytes = from;
    size_t width = dtype_width(dtype);
    if (dtype == DT_FLOAT64)
        memcpy(to, from, 8 * n);
    else if (dtype == DT_FLOAT32)
        single_to(DT_FLOAT64, from, to, n);
    else if (single_converts(dtype))
        decode_by_singles(dtype, from, to, n);
    else if (dtype == DT_E8M0FNU)
        for (size_t i = 0; i < n; i++)
            to[i] = (uint8_t)bytes[i] == 0xff ? NAN : ldexp(1, (uint8_t)bytes[i] - 127);
    else if (dtypes[dtype].class == CLASS_FLOAT)
        for (size_t i = 0; i < n; i++)
            to[i] = small_decode(&smalls[dtype], (uint8_t)bytes[i]);
    else
        for (size_t i = 0; i < n; i++)
            to[i] = (double)number_exact(dtype, bytes + width * i);
}

void number_decode_sizes(DType dtype, const void *from, double *to, size_t n)
{
    bool complex = dtypes[dtype].class == CLASS_COMPLEX;
    number_decode(dtype_scalar(dtype), from, to, complex ? 2 * n : n);
    for (size_t i = 0; complex && i < n; i++)
        to[i] = isnan(to[2 * i]) || isnan(to[2 * i + 1]) ? NAN : hypot(to[2 * i], to[2 * i + 1]);
}
