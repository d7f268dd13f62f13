/* Every block type is read in one way: its bits are gathered into a small integer for each element,
 * and an element's value is its group's scale times that code, less its group's offset. */
#include "core/num/blocks.h"

#include "core/base/vector.h"
#include "core/num/single.h"

/* The loops become vector instructions only where their bounds are constants. */
#define INLINE static inline __attribute__((always_inline))

typedef float __attribute__((aligned(1), may_alias)) Single;

const int8_t fp4_doubled[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
static const int8_t nonlinear[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                     1,    13,   25,  38,  53,  69,  89,  113};
const TritRun trit_runs[3] = {{0, 32, 5, 0}, {32, 16, 5, 160}, {48, 4, 4, 240}};

INLINE float half_at(const uint8_t *at)
{
    uint32_t code = (at[0] | at[1] << 8) & 0x7fff, rebiased = code << 13;
    float size = code < 0x400    ? (float)code * 0x1p-24F
                 : code < 0x7c00 ? single_of(rebiased + (112U << 23))
                                 : single_of(rebiased | 0x7f800000);
    return single_of((uint32_t)load_le(&size, 4) | (uint32_t)(at[1] >> 7) << 31);
}

float mxfp4_scale(uint8_t exponent)
{
    return single_of(exponent < 2 ? 0x200000U << exponent : (exponent - 1U) << 23);
}

/* Half of a float8_e4m3fn with no sign, in which the code of NaN means 0. */
INLINE float nvfp4_scale(uint8_t code)
{
    unsigned exponent = code >> 3 & 15, fraction = code & 7;
    return code == 0x7f ? 0
           : exponent   ? single_of((exponent + 119) << 23 | fraction << 20)
                        : (float)fraction * 0x1p-10F;
}

/* Adds a field of `width` bits to each of `n` codes, as their bits from `shift` up. The low fields
 * of `run` bytes come first, then their next fields, and after their last those of the next run. */
INLINE void gather(int8_t *restrict codes, size_t n, const uint8_t *restrict bytes, unsigned width,
                   size_t run, unsigned shift)
{
    for (size_t i = 0; i < n; bytes += run)
        for (unsigned bit = 0; bit < 8; bit += width, i += run)
            for (size_t j = 0; j < run; j++)
                codes[i + j] =
                    (int8_t)(codes[i + j] | (bytes[j] >> bit & ((1 << width) - 1)) << shift);
}

/* Like gather(), for 32 single bits in a row. Each becomes its code's fifth bit. */
INLINE void gather_fifth(int8_t *restrict codes, const uint8_t *restrict bytes)
{
    for (size_t i = 0; i < 4; i++) {
        uint64_t own_bits = bytes[i] * 0x0101010101010101ULL & 0x8040201008040201ULL,
                 tops = (own_bits + 0x7f7f7f7f7f7f7f7fULL) & 0x8080808080808080ULL;
        store_le(codes + 8 * i, load_le(codes + 8 * i, 8) | tops >> 3, 8);
    }
}

INLINE void look_up(int8_t *codes, size_t n, const int8_t table[16])
{
    for (size_t i = 0; i < n; i++)
        codes[i] = table[codes[i]];
}

/* The product is a statement of its own, so that no compiler fuses it with the subtraction. */
INLINE void emit(Single *restrict to, const int8_t *restrict codes, size_t n, int zero, float scale,
                 float offset)
{
    for (size_t i = 0; i < n; i++) {
        float product = scale * (float)(codes[i] - zero);
        to[i] = product - offset;
    }
}

/* q4_0, q4_1, q5_0 and q5_1: a scale, maybe a least value, maybe fifth bits, and the nibbles. */
INLINE void decode_simple(const uint8_t *b, Single *to, unsigned bits, bool has_least)
{
    int8_t codes[32] = {0};
    const uint8_t *rest = b + (has_least ? 4 : 2);
    gather(codes, 32, rest + (bits == 5 ? 4 : 0), 4, 16, 0);
    if (bits == 5)
        gather_fifth(codes, rest);
    emit(to, codes, 32, has_least ? 0 : 1 << (bits - 1), half_at(b),
         has_least ? -half_at(b + 2) : 0);
}

INLINE void decode_q2_k(const uint8_t *b, Single *to)
{
    int8_t codes[256] = {0};
    float scale = half_at(b + 80), offset = half_at(b + 82);
    gather(codes, 256, b + 16, 2, 32, 0);
    for (size_t g = 0; g < 16; g++)
        emit(to + 16 * g, codes + 16 * g, 16, 0, scale * (float)(b[g] & 15),
             offset * (float)(b[g] >> 4));
}

INLINE void decode_q3_k(const uint8_t *b, Single *to)
{
    int8_t codes[256] = {0}, factors[16] = {0};
    float scale = half_at(b + 108);
    gather(codes, 256, b + 32, 2, 32, 0);
    gather(codes, 256, b, 1, 32, 2);
    gather(factors, 16, b + 96, 4, 8, 0);
    gather(factors, 16, b + 104, 2, 4, 4);
    for (size_t g = 0; g < 16; g++)
        emit(to + 16 * g, codes + 16 * g, 16, 4, scale * (float)(factors[g] - 32), 0);
}

/* Twelve bytes hold six bits of scale and six of offset for each of eight groups. */
INLINE void decode_q4_k(const uint8_t *b, Single *to, bool has_fifth)
{
    int8_t codes[256] = {0};
    const uint8_t *six = b + 4;
    float scale = half_at(b), offset = half_at(b + 2);
    gather(codes, 256, b + (has_fifth ? 48 : 16), 4, 32, 0);
    if (has_fifth)
        gather(codes, 256, b + 16, 1, 32, 4);
    for (size_t g = 0; g < 8; g++) {
        int s = g < 4 ? six[g] & 63 : (six[g + 4] & 15) | (six[g - 4] >> 6) << 4,
            m = g < 4 ? six[g + 4] & 63 : six[g + 4] >> 4 | (six[g] >> 6) << 4;
        emit(to + 32 * g, codes + 32 * g, 32, 0, scale * (float)s, offset * (float)m);
    }
}

INLINE void decode_q6_k(const uint8_t *b, Single *to)
{
    int8_t codes[256] = {0};
    float scale = half_at(b + 208);
    gather(codes, 256, b, 4, 64, 0);
    gather(codes, 256, b + 128, 2, 32, 4);
    for (size_t g = 0; g < 16; g++)
        emit(to + 16 * g, codes + 16 * g, 16, 32, scale * (float)(int8_t)b[192 + g], 0);
}

/* One group of 2 * `run` elements, whose nibbles are places in a table. */
INLINE void decode_tabled(const uint8_t *nibbles, Single *to, size_t run, const int8_t table[16],
                          float scale)
{
    int8_t codes[32] = {0};
    gather(codes, 2 * run, nibbles, 4, run, 0);
    look_up(codes, 2 * run, table);
    emit(to, codes, 2 * run, 0, scale, 0);
}

INLINE void decode_iq4_xs(const uint8_t *b, Single *to)
{
    int8_t factors[8] = {0};
    gather(factors, 8, b + 4, 4, 1, 0);
    gather(factors, 8, b + 2, 2, 1, 4);
    for (size_t g = 0; g < 8; g++)
        decode_tabled(b + 8 + 16 * g, to + 32 * g, 16, nonlinear,
                      half_at(b) * (float)(factors[g] - 32));
}

/* A byte is a fraction of 256, whose digits in base 3 are the codes. */
INLINE void decode_tq1_0(const uint8_t *b, Single *to)
{
    int8_t codes[256];
#pragma GCC unroll 3
    for (size_t r = 0; r < COUNT(trit_runs); r++) {
        TritRun run = trit_runs[r];
        for (size_t digit = 0, power = 1; digit < run.digits; digit++, power *= 3)
            for (size_t j = 0; j < run.n; j++)
                codes[run.first + digit * run.n + j] =
                    (int8_t)((uint8_t)(b[run.at + j] * (uint8_t)power) * 3 >> 8);
    }
    emit(to, codes, 256, 1, half_at(b + 52), 0);
}

/* tq2_0, q2_0 and q1_0 have one scale, and codes that count from -1: by twos if they are one bit.
 */
INLINE void decode_tiny(const uint8_t *fields, Single *to, size_t n, unsigned width, size_t run,
                        float scale)
{
    int8_t codes[256];
    memset(codes, 0, n);
    gather(codes, n, fields, width, run, width == 1);
    emit(to, codes, n, 1, scale, 0);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): a statement cannot stand in parentheses */
#define EACH_BLOCK(statement)                                  \
    for (; n; n--, b += packing.bytes, to += packing.elements) \
        statement;                                             \
    break
/* NOLINTEND(bugprone-macro-parentheses) */

VECTORIZED static void decode(DType dtype, const uint8_t *b, Single *to, size_t n)
{
    const Packing packing = packings[dtype];
    switch (dtype) {
    case DT_Q4_0:
        EACH_BLOCK(decode_simple(b, to, 4, false));
    case DT_Q4_1:
        EACH_BLOCK(decode_simple(b, to, 4, true));
    case DT_Q5_0:
        EACH_BLOCK(decode_simple(b, to, 5, false));
    case DT_Q5_1:
        EACH_BLOCK(decode_simple(b, to, 5, true));
    case DT_Q8_0:
        EACH_BLOCK(emit(to, (const int8_t *)b + 2, 32, 0, half_at(b), 0));
    case DT_Q2_K:
        EACH_BLOCK(decode_q2_k(b, to));
    case DT_Q3_K:
        EACH_BLOCK(decode_q3_k(b, to));
    case DT_Q4_K:
        EACH_BLOCK(decode_q4_k(b, to, false));
    case DT_Q5_K:
        EACH_BLOCK(decode_q4_k(b, to, true));
    case DT_Q6_K:
        EACH_BLOCK(decode_q6_k(b, to));
    case DT_IQ4_NL:
        EACH_BLOCK(decode_tabled(b + 2, to, 16, nonlinear, half_at(b)));
    case DT_IQ4_XS:
        EACH_BLOCK(decode_iq4_xs(b, to));
    case DT_MXFP4:
        EACH_BLOCK(decode_tabled(b + 1, to, 16, fp4_doubled, mxfp4_scale(b[0])));
    case DT_NVFP4:
        EACH_BLOCK(for (size_t g = 0; g < 4; g++) decode_tabled(b + 4 + 8 * g, to + 16 * g, 8,
                                                                fp4_doubled, nvfp4_scale(b[g])));
    case DT_TQ1_0:
        EACH_BLOCK(decode_tq1_0(b, to));
    case DT_TQ2_0:
        EACH_BLOCK(decode_tiny(b, to, 256, 2, 32, half_at(b + 64)));
    case DT_Q2_0:
        EACH_BLOCK(decode_tiny(b + 2, to, 64, 2, 1, half_at(b)));
    default:
        EACH_BLOCK(decode_tiny(b + 2, to, 128, 1, 1, half_at(b)));
    }
}

void blocks_decode(DType dtype, const uint8_t *blocks, void *singles, size_t n)
{
    decode(dtype, blocks, singles, n);
}
