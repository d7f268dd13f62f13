/* Shapes and layouts, which dtype.h declares. */
#include "core/base/text.h"
#include "core/num/dtype.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

Layout layout_of(DType dtype, Shape shape)
{
    Layout layout = {.dtype = dtype, .rank = MIN(shape.rank, (size_t)MOST_DIMENSIONS)};
    for (size_t i = 0; i < layout.rank; i++)
        layout.dim[i] = shape.dim[i];
    return layout;
}

bool layout_respell(Layout *layout)
{
    int64_t *last = layout->rank ? &layout->dim[layout->rank - 1] : NULL;
    bool paired = layout->dtype == DT_E2M1FN_X2;
    if (!last || !(paired ? *last <= INT64_MAX / 2 : layout->dtype == DT_E2M1FN && *last % 2 == 0))
        return false;
    *last = paired ? *last * 2 : *last / 2;
    layout->dtype = paired ? DT_E2M1FN : DT_E2M1FN_X2;
    return true;
}

bool shape_eq(Shape a, Shape b)
{
    return a.rank == b.rank && (a.rank == 0 || memcmp(a.dim, b.dim, a.rank * sizeof *a.dim) == 0);
}

bool shape_fits(Shape shape, Shape declared)
{
    for (size_t i = 0; i < MIN(shape.rank, declared.rank); i++)
        if (declared.dim[i] >= 0 && declared.dim[i] != shape.dim[i])
            return false;
    return shape.rank == declared.rank;
}

Shape shape_copy(Arena *arena, Shape shape)
{
    return (Shape){arena_copy(arena, shape.dim, shape.rank * sizeof *shape.dim), shape.rank};
}

uint64_t shape_count(Shape shape)
{
    uint64_t count = 1;
    for (size_t i = 0; i < shape.rank; i++)
        count *= (uint64_t)shape.dim[i];
    return count;
}

int shape_bytes(Shape shape, DType dtype, uint64_t *bytes, Err *err)
{
    if (shape.rank > MOST_DIMENSIONS)
        return FAIL(err, EFBIG, "%zu dimensions are more than the limit of %d", shape.rank,
                    MOST_DIMENSIONS);
    uint64_t bits = dtypes[dtype].bits;
    bool empty = false;
    for (size_t i = 0; i < shape.rank; i++) {
        if (shape.dim[i] < 0)
            return DAMAGED(err, "%s has a negative dimension", layout_text(dtype, shape).at);
        empty |= shape.dim[i] == 0;
        if (__builtin_mul_overflow(bits, (uint64_t)MAX(shape.dim[i], 1), &bits) ||
            bits / 8 > LARGEST_TENSOR)
            return FAIL(err, EFBIG, "%s is larger than the limit of 64 TiB",
                        layout_text(dtype, shape).at);
    }
    const Packing *packing = &packings[dtype];
    if (dtype_has_blocks(dtype)) {
        *bytes = shape_count(shape) / packing->elements * packing->bytes;
        if (shape.rank && shape.dim[shape.rank - 1] % packing->elements == 0)
            return 0;
        return DAMAGED(err,
                       "the last dimension of %s is not a multiple of its block of %u elements",
                       layout_text(dtype, shape).at, packing->elements);
    }
    *bytes = empty ? 0 : (bits + (packing->elements ? 7 : 0)) / 8;
    if (!empty && bits % 8 && !packing->elements)
        return DAMAGED(err, "%s is not a whole number of bytes", layout_text(dtype, shape).at);
    return 0;
}

void shape_print(Buf *out, Shape shape)
{
    for (size_t i = 0; i < shape.rank; i++)
        buf_printf(out, "%s%" PRId64, i ? "," : "", shape.dim[i]);
}

static bool take_dimension(Str *rest, int64_t *dim)
{
    char digits[24] = "", *end;
    memcpy(digits, rest->at, MIN(rest->n, sizeof digits - 1));
    errno = 0;
    *dim = strtoll(digits, &end, 10);
    *rest = text_trim(str_from(*rest, (size_t)(end - digits)));
    return end != digits && errno == 0 && end < digits + sizeof digits - 1;
}

int shape_parse(Str text, Layout *out, Err *err)
{
    Str rest = text = text_trim(text);
    if (str_starts(rest, "torch.Size"))
        rest = str_from(rest, strlen("torch.Size"));
    while (rest.n >= 2 && ((str_starts(rest, "[") && str_ends(rest, "]")) ||
                           (str_starts(rest, "(") && str_ends(rest, ")"))))
        rest = text_trim((Str){rest.at + 1, rest.n - 2});
    for (out->rank = 0; rest.n; out->rank++) {
        if (out->rank == MOST_DIMENSIONS)
            return REFUSE(err, "a shape has at most %d dimensions", MOST_DIMENSIONS);
        if (!take_dimension(&rest, &out->dim[out->rank]))
            return REFUSE(err, "'%.*s' is not a shape, such as 64,3", STR_ARG(text));
        if (str_starts(rest, ",") || (rest.n > 1 && (rest.at[0] == 'x' || rest.at[0] == 'X')))
            rest = text_trim(str_from(rest, 1));
    }
    return 0;
}

LayoutText layout_text(DType dtype, Shape shape)
{
    LayoutText text;
    Buf dims = {0};
    shape_print(&dims, shape);
    snprintf(text.at, sizeof text.at, "%s [%.120s]", dtype_name(dtype), buf_text(&dims));
    buf_free(&dims);
    return text;
}
