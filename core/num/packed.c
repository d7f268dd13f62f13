#include "core/num/packed.h"

#include "core/num/blocks.h"
#include "core/num/number.h"
#include "core/num/quantize.h"

#include <inttypes.h>
#include <math.h>

enum { STEP = 1 << 15, LARGEST_BYTES = 4 * LARGEST_GROUP };

/* The value of a code of fewer than 8 bits. The floats have no infinity and no NaN. */
static float small_value(DType dtype, unsigned code)
{
    unsigned sign = 1U << (dtypes[dtype].bits - 1), size = code & (sign - 1);
    if (packings[dtype].values != DT_FLOAT32)
        return (float)(packings[dtype].values == DT_INT8 ? (int)size - (int)(code & sign)
                                                         : (int)code);
    unsigned mantissa = dtype == DT_E2M1   ? 1
                        : dtype == DT_E2M3 ? 3
                                           : 2,
             bias = dtype == DT_E3M2 ? 3 : 1, exponent = size >> mantissa, one = 1U << mantissa,
             steps = exponent ? (one + size % one) << (exponent - 1) : size;
    float value = (float)steps / (float)(one << (bias - 1));
    return code & sign ? -value : value;
}

static void decode(DType dtype, const uint8_t *from, char *to, size_t groups)
{
    const Packing *packing = &packings[dtype];
    unsigned bits = dtypes[dtype].bits;
    float table[64];
    if (dtype_has_blocks(dtype)) {
        blocks_decode(dtype, from, to, groups);
        return;
    }
    for (unsigned code = 0; code < 1U << bits; code++)
        table[code] = small_value(dtype, code);
    for (size_t i = 0, end = groups * packing->elements; i < end; from += packing->bytes) {
        uint64_t codes = packing->bytes == 1 ? *from : load_le(from, 3);
        for (size_t k = 0; k < packing->elements; k++, i++, codes >>= bits) {
            float value = table[codes & ((1U << bits) - 1)];
            if (packing->values == DT_FLOAT32)
                memcpy(to + 4 * i, &value, 4);
            else
                to[i] = (char)value;
        }
    }
}

/* The last group of a type of fewer than 8 bits may stop short. */
static int read_groups(Blob *bytes, DType dtype, uint8_t *to, uint64_t first, size_t n, Err *err)
{
    uint64_t off = first * packings[dtype].bytes, len = n * packings[dtype].bytes,
             there = MIN(len, bytes->size - MIN(off, bytes->size));
    memset(to + there, 0, len - there);
    return there ? blob_read(bytes, to, there, off, err) : 0;
}

static size_t group_size(DType dtype)
{
    return packings[dtype].elements * dtype_width(packings[dtype].values);
}

static int unpacked_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    const Unpacked *u = (Unpacked *)blob;
    size_t size = group_size(u->dtype);
    uint8_t stored[STEP];
    char one[LARGEST_BYTES];
    for (size_t done = 0, n; done < len; done += n) {
        size_t skip = (off + done) % size,
               whole = skip ? 0 : MIN((len - done) / size, (size_t)STEP / packings[u->dtype].bytes);
        n = whole ? whole * size : MIN(len - done, size - skip);
        TRY(read_groups(u->base, u->dtype, stored, (off + done) / size, MAX(whole, (size_t)1),
                        err));
        decode(u->dtype, stored, whole ? (char *)to + done : one, MAX(whole, (size_t)1));
        if (!whole)
            memcpy((char *)to + done, one + skip, n);
    }
    return 0;
}

static void unpacked_will_read(Span span)
{
    blob_will_read(blob_whole(((Unpacked *)span.blob)->base));
}

Blob *unpack(Unpacked *room, Blob *bytes, Layout *layout)
{
    static const BlobOps ops = {.read = unpacked_read, .will_read = unpacked_will_read};
    DType values = packings[layout->dtype].values;
    if (!values)
        return bytes;
    *room = (Unpacked){
        {&ops, shape_count(layout_shape(layout)) * dtype_width(values)}, bytes, layout->dtype};
    layout->dtype = values;
    return &room->blob;
}

static int refuse_element(DType dtype, const void *element, uint64_t index, Err *err)
{
    char text[NUMBER_TEXT];
    number_print(text, packings[dtype].values, element);
    return REFUSE(err, "element %" PRIu64 " is %s, which %s cannot hold", index, text,
                  dtype_name(dtype));
}

/* A float goes to the nearest code, and between two to the even one. -1 if it is out of range. */
static int small_code(DType dtype, float value)
{
    unsigned count = 1U << dtypes[dtype].bits, sign = count / 2, code = 0;
    if (packings[dtype].values != DT_FLOAT32) {
        code = (unsigned)(int)value % count;
        return small_value(dtype, code) == value ? (int)code : -1;
    }
    float size = fabsf(value), largest = small_value(dtype, sign - 1);
    if (!(size < largest + (largest - small_value(dtype, sign - 2)) / 2))
        return -1;
    for (; code + 1 < sign; code++) {
        float middle = (small_value(dtype, code) + small_value(dtype, code + 1)) / 2;
        if (size < middle || (size == middle && code % 2 == 0))
            break;
    }
    return (int)(code | (signbit(value) ? sign : 0));
}

/* The bits that follow the last element stay as they are. */
static int encode_small(DType dtype, const char *values, size_t n, uint64_t index, uint8_t *group,
                        Err *err)
{
    DType from = packings[dtype].values;
    uint64_t bits = dtypes[dtype].bits,
             codes = load_le(group, packings[dtype].bytes) >> n * bits << n * bits;
    for (size_t k = 0; k < n; k++, values += dtype_width(from)) {
        int code = small_code(dtype, (float)number_exact(from, values));
        if (code < 0)
            return refuse_element(dtype, values, index + k, err);
        codes |= (uint64_t)code << k * bits;
    }
    store_le(group, codes, packings[dtype].bytes);
    return 0;
}

static int encode_block(DType dtype, const char *values, size_t n, uint64_t index, uint8_t *block,
                        Err *err)
{
    float x[LARGEST_GROUP];
    size_t worst = 0;
    if (!quantize_takes(dtype))
        return REFUSE(err,
                      "ckptfs cannot make blocks of %s; set user.cast to float32, float16 or one "
                      "of " QUANTIZED_TYPES ", and write new values after that",
                      dtype_name(dtype));
    memcpy(x, values, 4 * n);
    for (size_t k = 1; k < n && !isnan(x[worst]); k++)
        worst = fabsf(x[k]) <= fabsf(x[worst]) ? worst : k;
    return isfinite(x[worst]) && quantize_block(dtype, x, block)
               ? 0
               : refuse_element(dtype, &x[worst], index + worst, err);
}

/* Text drops a NaN's payload, so all NaNs count as one value. */
static bool same_values(DType dtype, const char *a, const char *b, size_t len)
{
    for (size_t at = 0; dtype == DT_FLOAT32 && at < len; at += 4) {
        float x, y;
        memcpy(&x, a + at, 4);
        memcpy(&y, b + at, 4);
        if (load_le(a + at, 4) != load_le(b + at, 4) && !(isnan(x) && isnan(y)))
            return false;
    }
    return dtype == DT_FLOAT32 || memcmp(a, b, len) == 0;
}

int pack(DType dtype, Blob *values, Blob *old, Stage *out, Err *err)
{
    const Packing *packing = &packings[dtype];
    size_t size = group_size(dtype), width = dtype_width(packing->values);
    char fresh[STEP], was[LARGEST_BYTES];
    uint8_t groups[STEP];
    for (uint64_t at = 0; at < values->size; at += STEP) {
        size_t len = MIN(values->size - at, (uint64_t)STEP), n = (len + size - 1) / size;
        TRY(blob_read(values, fresh, len, at, err));
        TRY(read_groups(old ? old : blob_zeros(), dtype, groups, at / size, n, err));
        for (size_t g = 0; g < n; g++) {
            uint8_t *group = groups + g * packing->bytes;
            size_t part = MIN(size, len - g * size);
            bool had = old && (at / size + g) * packing->bytes < old->size;
            if (had)
                decode(dtype, group, was, 1);
            if (!had || !same_values(packing->values, fresh + g * size, was, part))
                TRY((dtype_has_blocks(dtype) ? encode_block : encode_small)(
                    dtype, fresh + g * size, part / width, (at + g * size) / width, group, err));
        }
        size_t made = dtype_has_blocks(dtype) ? n * packing->bytes
                                              : (len / width * dtypes[dtype].bits + 7) / 8;
        TRY(stage_write(out, groups, made, at / size * packing->bytes, err));
    }
    return 0;
}
