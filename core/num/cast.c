#include "core/num/cast.h"

#include "core/num/number.h"
#include "core/num/single.h"

#include <inttypes.h>
#include <math.h>

enum { BATCH = 4096, WIDEST = 16 };

static bool convert_reals(const Cast *c, const char *from, char *to, size_t n)
{
    DType source = dtype_scalar(c->from), target = dtype_scalar(c->to);
    size_t width = dtype_width(target);
    bool rounds_twice = source == DT_FLOAT64 && width < 4;
    if (single_converts(source) && single_converts(target) && source != target &&
        (!rounds_twice || c->rounding == ROUND_AS_TORCH)) {
        float singles[2 * BATCH];
        return source == DT_FLOAT32 ? single_to(target, from, to, n)
               : target == DT_FLOAT32
                   ? single_from(source, from, to, n)
                   : single_from(source, from, singles, n) && single_to(target, singles, to, n);
    }
    double values[2 * BATCH];
    bool fits = true, by_single = rounds_twice && c->rounding == ROUND_AS_TORCH;
    number_decode(source, from, values, n);
    for (size_t i = 0; i < n; i++) {
        bool narrowed = by_single && !isinf((float)values[i]);
        fits &= real_encode(target, narrowed ? (float)values[i] : values[i], to + i * width);
    }
    return fits;
}

static bool convert(const Cast *c, const char *from, char *to, size_t n)
{
    DTypeClass source = dtypes[c->from].class, target = dtypes[c->to].class;
    if (source == target && source >= CLASS_FLOAT)
        return convert_reals(c, from, to, source == CLASS_COMPLEX ? 2 * n : n);
    size_t from_width = dtype_width(c->from), to_width = dtype_width(c->to);
    bool fits = true;
    memset(to, 0, n * to_width);
    for (size_t i = 0; i < n; i++, from += from_width, to += to_width) {
        fits &= number_encode(dtype_scalar(c->to), number_exact(dtype_scalar(c->from), from), to);
        if (source == CLASS_COMPLEX)
            fits &= number_exact(dtype_scalar(c->from), from + from_width / 2) == 0;
    }
    return fits;
}

static int name_misfit(const Cast *c, const char *from, uint64_t index, Err *err)
{
    char to[WIDEST], text[NUMBER_TEXT];
    for (; convert(c, from, to, 1); from += dtype_width(c->from))
        index++;
    number_print(text, c->from, from);
    return FAIL(err, ERANGE, "element %" PRIu64 " is %s, which %s cannot hold", index, text,
                dtype_name(c->to));
}

static int read_elements(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    const Cast *c = (Cast *)blob;
    size_t from_width = dtype_width(c->from), to_width = dtype_width(c->to);
    char from[BATCH * WIDEST];
    size_t step = sizeof from / from_width;
    for (size_t done = 0, count = len / to_width; done < count; done += step) {
        size_t n = MIN(count - done, step);
        uint64_t index = off / to_width + done;
        TRY(blob_read(c->base, from, n * from_width, index * from_width, err));
        for (size_t i = 0; i < n; i += BATCH)
            if (!convert(c, from + i * from_width, (char *)to + (done + i) * to_width,
                         MIN(n - i, (size_t)BATCH)))
                return name_misfit(c, from + i * from_width, index + i, err);
    }
    return 0;
}

static int cast_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    return blob_read_units(blob, dtype_width(((Cast *)blob)->to), read_elements, to, len, off, err);
}

static Span cast_under(Blob *blob, uint64_t off)
{
    const Cast *c = (Cast *)blob;
    bool same = c->from == c->to || (dtype_scalar(c->from) == dtype_scalar(c->to) &&
                                     dtypes[c->from].class == dtypes[c->to].class);
    return (Span){same ? c->base : NULL, off, blob->size - off};
}

static void cast_will_read(Span span)
{
    const Cast *c = (Cast *)span.blob;
    size_t from = dtype_width(c->from), to = dtype_width(c->to);
    blob_will_read((Span){c->base, span.off / to * from, span.len / to * from});
}

int cast_init(Cast *cast, Blob *base, DType from, DType to, Rounding rounding, Err *err)
{
    static const BlobOps ops = {
        .read = cast_read, .under = cast_under, .will_read = cast_will_read};
    if (from != to && (dtypes[from].class == CLASS_PACKED || dtypes[to].class == CLASS_PACKED))
        return REFUSE(err, "%s cannot be converted to %s", dtype_name(from), dtype_name(to));
    *cast =
        (Cast){{&ops, base->size / dtype_width(from) * dtype_width(to)}, base, from, to, rounding};
    return 0;
}

static int ignore_chunk(void *context, void *bytes, size_t len, uint64_t at, Err *err)
{
    return 0;
}

int cast_check(Cast *cast, Err *err)
{
    return blob_scan_ahead(blob_whole(&cast->blob), ignore_chunk, NULL, err);
}

void cast_keep_bits(DType dtype, void *fresh, const void *old, size_t n)
{
    DType scalar = dtype_scalar(dtype);
    size_t width = dtype_width(scalar);
    if (dtype != DT_BOOL && dtypes[scalar].class != CLASS_FLOAT)
        return;
    for (size_t at = 0; at < n * dtype_width(dtype); at += width) {
        char *mine = (char *)fresh + at;
        const char *theirs = (const char *)old + at;
        long double value = number_exact(scalar, mine);
        if (dtype == DT_BOOL ? value == number_exact(scalar, theirs)
                             : isnan(value) && isnan(number_exact(scalar, theirs)))
            memcpy(mine, theirs, width);
    }
}
