#include "core/model/selection.h"

#include "core/base/text.h"
#include "core/model/strides.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    Arena *arena;
    const Tensor *tensor;
    int64_t strides[MOST_DIMENSIONS]; /* the tensor's */
    size_t axis;                      /* the tensor's next axis to be indexed */
    /* The result, with each axis in the order in which it is stored. */
    Layout layout;
    int64_t steps[MOST_DIMENSIONS];
    bool reversed[MOST_DIMENSIONS];
    uint64_t first; /* in elements */
} Indexer;

static int add_axis(Indexer *x, int64_t size, int64_t step, Err *err)
{
    if (x->layout.rank == MOST_DIMENSIONS)
        return FAIL(err, ENOEXEC, "the result has more than %d dimensions", MOST_DIMENSIONS);
    x->reversed[x->layout.rank] = step < 0 && size > 1;
    x->steps[x->layout.rank] = llabs(step);
    x->layout.dim[x->layout.rank++] = size;
    return 0;
}

/* Leaves `*value` alone if the text is empty or "None". */
static int read_integer(Indexer *x, Str text, int64_t *value, Err *err)
{
    char *end;
    text = arena_str(x->arena, text_trim(text));
    if (!text.n || str_is(text, "None"))
        return 0;
    int64_t typed = strtoll(text.at, &end, 10);
    *value = MAX(MIN(typed, INT64_MAX / 4), -(INT64_MAX / 4));
    return *end ? FAIL(err, ENOEXEC, "'%s' is not an integer, a slice, '...' or 'None'", text.at)
                : 0;
}

static Str take_until(Str *rest, char separator, bool *more)
{
    const char *end = rest->n ? memchr(rest->at, separator, rest->n) : NULL;
    Str part = {rest->at, end ? (size_t)(end - rest->at) : rest->n};
    *rest = str_from(*rest, part.n + (*more = end));
    return part;
}

static int take_slice(Indexer *x, Str text, Err *err)
{
    int64_t size = x->tensor->shape.dim[x->axis], stride = x->strides[x->axis++], step = 1;
    bool more;
    Str from = take_until(&text, ':', &more), to = take_until(&text, ':', &more);
    TRY(read_integer(x, text, &step, err));
    if (step == 0)
        return FAIL(err, ENOEXEC, "the step of a slice cannot be 0");
    int64_t ends[] = {step > 0 ? 0 : size, step > 0 ? size : -size - 1};
    TRY(read_integer(x, from, &ends[0], err));
    TRY(read_integer(x, to, &ends[1], err));
    for (size_t i = 0; i < COUNT(ends); i++)
        ends[i] = MIN(MAX(ends[i] + (ends[i] < 0 ? size : 0), -(step < 0)), size - (step < 0));
    int64_t reach = step > 0 ? ends[1] - ends[0] : ends[0] - ends[1],
            count = reach > 0 ? (reach - 1) / llabs(step) + 1 : 0;
    if (count)
        x->first += (uint64_t)(MIN(ends[0], ends[0] + (count - 1) * step) * stride);
    return add_axis(x, count, count > 1 ? step * MAX(stride, 0) : 1, err);
}

static int take_integer(Indexer *x, Str text, Err *err)
{
    int64_t size = x->tensor->shape.dim[x->axis], index = 0;
    TRY(read_integer(x, text, &index, err));
    if (index < -size || index >= size)
        return FAIL(err, ENOEXEC,
                    "the index %" PRId64 " is outside axis %zu, which has %" PRId64 " elements",
                    index, x->axis, size);
    x->first += (uint64_t)((index < 0 ? index + size : index) * x->strides[x->axis++]);
    return 0;
}

static bool is_new_axis(Str term)
{
    return str_is(term, "None") || str_ends(term, "newaxis");
}

static int split_terms(Indexer *x, Str index, StrVec *terms, size_t *unnamed, Err *err)
{
    size_t named = 0, ellipses = 0;
    index = text_trim(index);
    for (bool more = index.n; more && text_trim(index).n;) {
        Str term = text_trim(take_until(&index, ',', &more));
        if (!term.n)
            return FAIL(err, ENOEXEC, "the index has a comma with nothing before it");
        ellipses += str_is(term, "...");
        named += !str_is(term, "...") && !is_new_axis(term);
        PUSH(x->arena, terms, term);
    }
    if (ellipses > 1)
        return FAIL(err, ENOEXEC, "an index can have only one '...'");
    if (named > x->tensor->shape.rank)
        return FAIL(err, ENOEXEC, "the index is for %zu dimensions, and the tensor is %s", named,
                    layout_text(x->tensor->dtype, x->tensor->shape).at);
    if (!ellipses)
        PUSH(x->arena, terms, str("..."));
    *unnamed = x->tensor->shape.rank - named;
    return 0;
}

/* The elements of another blob, with some of its axes reversed. */
typedef struct {
    Blob blob;
    Blob *base;
    Layout layout;
    bool reversed[MOST_DIMENSIONS];
} Mirrored;

static void reverse_elements(char *elements, size_t n, size_t width)
{
    char kept[16];
    for (char *a = elements, *b = a + (n - 1) * width; a < b; a += width, b -= width) {
        memcpy(kept, a, width);
        memcpy(a, b, width);
        memcpy(b, kept, width);
    }
}

static int read_rows(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    const Mirrored *m = (Mirrored *)blob;
    size_t width = dtype_width(m->layout.dtype), last = m->layout.rank - 1;
    uint64_t row = (uint64_t)m->layout.dim[last];
    for (uint64_t at = off / width, end = at + len / width, n; at < end; at += n) {
        uint64_t source = 0, step = 1, rest = at;
        n = MIN(end - at, row - at % row);
        for (size_t k = last + 1; k--;) {
            uint64_t size = (uint64_t)m->layout.dim[k], index = rest % size;
            source += (m->reversed[k] ? size - index - (k == last ? n : 1) : index) * step;
            step *= size;
            rest /= size;
        }
        char *run = (char *)to + (at * width - off);
        TRY(blob_read(m->base, run, n * width, source * width, err));
        if (m->reversed[last])
            reverse_elements(run, n, width);
    }
    return 0;
}

static int read_mirrored(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    return blob_read_units(blob, dtype_width(((Mirrored *)blob)->layout.dtype), read_rows, to, len,
                           off, err);
}

static Blob *mirror(const Indexer *x, Blob *bytes)
{
    static const BlobOps ops = {.read = read_mirrored};
    if (!memchr(x->reversed, true, x->layout.rank))
        return bytes;
    Mirrored *m = NEW(x->arena, Mirrored);
    *m = (Mirrored){{&ops, bytes->size}, bytes, x->layout, {0}};
    memcpy(m->reversed, x->reversed, sizeof m->reversed);
    return &m->blob;
}

int tensor_select(Arena *arena, const Tensor *tensor, Str index, Selection *out, Err *err)
{
    Indexer x = {.arena = arena, .tensor = tensor, .layout.dtype = tensor->dtype};
    StrVec terms = {0};
    size_t unnamed;
    *out = (Selection){layout_of(tensor->dtype, tensor->shape), tensor->bytes};
    if (!text_trim(index).n)
        return 0;
    if (dtypes[tensor->dtype].class == CLASS_PACKED)
        return FAIL(err, ENOEXEC, "the elements of %s are packed, so they take no index",
                    dtype_name(tensor->dtype));
    tensor_strides(tensor, x.strides);
    TRY(split_terms(&x, index, &terms, &unnamed, err));
    EACH (const Str, term, terms) {
        for (size_t i = 0; str_is(*term, "...") && i < unnamed; i++)
            TRY(take_slice(&x, str(":"), err));
        TRY(str_is(*term, "...")             ? 0
            : is_new_axis(*term)             ? add_axis(&x, 1, 1, err)
            : memchr(term->at, ':', term->n) ? take_slice(&x, *term, err)
                                             : take_integer(&x, *term, err));
    }
    Tensor part = {.dtype = tensor->dtype,
                   .shape = layout_shape(&x.layout),
                   .strides = x.steps,
                   .offset = tensor->offset + x.first * dtype_width(tensor->dtype),
                   .storage = &(Storage){.blob = tensor->storage->blob},
                   .flags = tensor->flags};
    TRY(tensor_attach(arena, &part, err));
    *out = (Selection){x.layout, mirror(&x, part.bytes)};
    return 0;
}
