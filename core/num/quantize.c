/* Each quantizer picks a scale from the block's extremes, and rounds every value's quotient to a
 * code. All of it is in float32, and a quotient is a product with the scale's reciprocal. */
#include "core/num/quantize.h"

#include "core/num/blocks.h"
#include "core/num/single.h"

#include <math.h>

typedef struct {
    float least, greatest;
    float furthest; /* the first of those that lie furthest from 0 */
} Extremes;

static Extremes extremes_of(const float *x, size_t n)
{
    Extremes e = {x[0], x[0], 0};
    for (size_t i = 0; i < n; i++)
        e = (Extremes){MIN(x[i], e.least), MAX(x[i], e.greatest),
                       fabsf(x[i]) > fabsf(e.furthest) ? x[i] : e.furthest};
    return e;
}

static bool put_half(uint8_t *at, float value)
{
    return isfinite(value) && single_to(DT_FLOAT16, &value, at, 1);
}

static float reciprocal(float scale)
{
    return scale != 0 ? 1 / scale : 0;
}

/* A scale whose reciprocal overflows is stored as 0, so its codes mean nothing. */
static int whole(float quotient)
{
    return isfinite(quotient) ? (int)quotient : 0;
}

/* The reverse of gather() in blocks.c. */
static void scatter(uint8_t *bytes, const uint8_t *codes, size_t n, unsigned width, size_t run,
                    unsigned shift)
{
    size_t fields = 8 / width;
    for (size_t i = 0; i < n; i++)
        bytes[i / (fields * run) * run + i % run] |= (codes[i] >> shift & ((1 << width) - 1))
                                                     << (i / run % fields * width);
}

/* q4_0 and q5_0 give the furthest value the lowest code. q4_1 and q5_1 span the values' range. */
static bool make_simple(const float *x, uint8_t *block, int bits, bool has_least)
{
    Extremes e = extremes_of(x, 32);
    int top = (1 << bits) - 1, zero = has_least ? 0 : 1 << (bits - 1);
    float least = has_least ? e.least : 0,
          scale = has_least ? (e.greatest - least) / (float)top : e.furthest / (float)-zero;
    uint8_t codes[32], *rest = block + (has_least ? 4 : 2);
    if (!put_half(block, scale) || (has_least && !put_half(block + 2, least)))
        return false;
    for (size_t i = 0; i < 32; i++) {
        float quotient = (x[i] - least) * reciprocal(scale);
        codes[i] = (uint8_t)MIN(whole(quotient + ((float)zero + 0.5F)), top);
    }
    scatter(rest + (bits == 5 ? 4 : 0), codes, 32, 4, 16, 0);
    if (bits == 5)
        scatter(rest, codes, 32, 1, 1, 4);
    return true;
}

static bool make_q4_0(const float *x, uint8_t *block)
{
    return make_simple(x, block, 4, false);
}

static bool make_q4_1(const float *x, uint8_t *block)
{
    return make_simple(x, block, 4, true);
}

static bool make_q5_0(const float *x, uint8_t *block)
{
    return make_simple(x, block, 5, false);
}

static bool make_q5_1(const float *x, uint8_t *block)
{
    return make_simple(x, block, 5, true);
}

/* Codes from `zero - reach` to `zero + reach`, rounded away from zero at a half. */
static bool make_symmetric(const float *x, size_t n, int reach, int zero, uint8_t *codes,
                           uint8_t *scale_at)
{
    float scale = fabsf(extremes_of(x, n).furthest) / (float)reach;
    for (size_t i = 0; i < n; i++)
        codes[i] = (uint8_t)(whole(roundf(x[i] * reciprocal(scale))) + zero);
    return put_half(scale_at, scale);
}

static bool make_q8_0(const float *x, uint8_t *block)
{
    return make_symmetric(x, 32, 127, 0, block + 2, block);
}

static bool make_tq2_0(const float *x, uint8_t *block)
{
    uint8_t codes[256];
    bool fits = make_symmetric(x, 256, 1, 1, codes, block + 64);
    scatter(block, codes, 256, 2, 32, 0);
    return fits;
}

/* Five digits are a fraction of 243, which is rounded up to one of 256. */
static bool make_tq1_0(const float *x, uint8_t *block)
{
    uint8_t codes[256];
    bool fits = make_symmetric(x, 256, 1, 1, codes, block + 52);
    for (const TritRun *run = trit_runs; run < trit_runs + COUNT(trit_runs); run++) {
        for (size_t j = 0; j < run->n; j++) {
            unsigned number = 0;
            for (size_t digit = 0; digit < 5; digit++)
                number =
                    3 * number + (digit < run->digits ? codes[run->first + digit * run->n + j] : 0);
            block[run->at + j] = (uint8_t)((number * 256 + 242) / 243);
        }
    }
    return fits;
}

/* Of two codes that are as near, the lower is taken. */
static bool make_mxfp4(const float *x, uint8_t *block)
{
    float size = fabsf(extremes_of(x, 32).furthest);
    uint8_t codes[32] = {0};
    block[0] = size > 0 ? (uint8_t)MAX(floorf(log2f(size)) + 125, 0) : 0;
    for (size_t i = 0; i < 32; i++) {
        float nearest = INFINITY;
        for (uint8_t code = 0; code < 16; code++) {
            float value = (float)fp4_doubled[code] * mxfp4_scale(block[0]);
            codes[i] = fabsf(value - x[i]) < nearest ? code : codes[i];
            nearest = MIN(fabsf(value - x[i]), nearest);
        }
    }
    scatter(block + 1, codes, 32, 4, 16, 0);
    return block[0] <= 252;
}

static bool make_q1_0(const float *x, uint8_t *block)
{
    uint8_t codes[128];
    float sum = 0;
    for (size_t i = 0; i < 128; i++) {
        sum += fabsf(x[i]);
        codes[i] = x[i] >= 0;
    }
    scatter(block + 2, codes, 128, 1, 1, 0);
    return put_half(block, sum / 128);
}

static bool (*const makers[DT_COUNT])(const float *values, uint8_t *block) = {
    [DT_Q4_0] = make_q4_0,   [DT_Q4_1] = make_q4_1,   [DT_Q5_0] = make_q5_0,
    [DT_Q5_1] = make_q5_1,   [DT_Q8_0] = make_q8_0,   [DT_TQ1_0] = make_tq1_0,
    [DT_TQ2_0] = make_tq2_0, [DT_MXFP4] = make_mxfp4, [DT_Q1_0] = make_q1_0,
};

bool quantize_takes(DType dtype)
{
    return makers[dtype];
}

bool quantize_block(DType dtype, const float *values, uint8_t *block)
{
    memset(block, 0, packings[dtype].bytes);
    return makers[dtype](values, block);
}
