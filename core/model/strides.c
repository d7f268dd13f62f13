#include "core/model/strides.h"

#include "core/base/workers.h"
#include "core/blob/kept.h"
#include "core/blob/source.h"
#include "core/blob/tiled.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

enum { ALTERED = TENSOR_SWAPPED | TENSOR_CONJUGATED | TENSOR_NEGATED };
/* A box of elements is fetched with one read if it is this small, or dense and within a window. */
enum { SMALL_READ = 4096, WINDOW = 1 << 18, DENSE = 4, CACHE_LINE = 64, PARTS = 16 };

typedef struct {
    Blob blob;
    Blob *storage;
    uint64_t offset;
    DType dtype;
    unsigned flags;
    size_t rank; /* at least 1, and without dimensions of 1 */
    struct Axis {
        uint64_t size;
        uint64_t stride, step; /* in bytes: in the storage, and in C order */
    } axis[];
} Strided;

/* One transfer between a buffer in C order and the storage. */
typedef struct {
    const Strided *strided;
    Stage *target; /* where to scatter, or NULL to gather */
    char *window;
    uint64_t size[MOST_DIMENSIONS];  /* of the box in hand */
    uint64_t pitch[MOST_DIMENSIONS]; /* its strides in the window */
} Transfer;

static inline void copy_run(char *to, uint64_t to_step, const char *from, uint64_t from_step,
                            uint64_t n, size_t width)
{
#pragma GCC unroll 8
    for (uint64_t i = 0; i < n; i++)
        memcpy(to + i * to_step, from + i * from_step, width);
}

/* With a width that is known here, each element takes one move. */
static void copy_row(char *to, uint64_t to_step, const char *from, uint64_t from_step, uint64_t n,
                     size_t width)
{
    if (width == 4)
        copy_run(to, to_step, from, from_step, n, 4);
    else if (width == 2)
        copy_run(to, to_step, from, from_step, n, 2);
    else if (width == 8)
        copy_run(to, to_step, from, from_step, n, 8);
    else if (width == 1)
        copy_run(to, to_step, from, from_step, n, 1);
    else
        copy_run(to, to_step, from, from_step, n, width);
}

static void copy_box(const Transfer *t, size_t k, char *stored, char *ordered)
{
    uint64_t step = t->strided->axis[k].step;
    if (k + 1 < t->strided->rank)
        for (uint64_t i = 0; i < t->size[k]; i++)
            copy_box(t, k + 1, stored + i * t->pitch[k], ordered + i * step);
    else if (t->target)
        copy_row(stored, t->pitch[k], ordered, step, t->size[k], step);
    else
        copy_row(ordered, step, stored, t->pitch[k], t->size[k], step);
}

static bool is_worth_one_read(uint64_t extent, uint64_t bytes)
{
    return extent <= SMALL_READ || (extent <= WINDOW && extent <= DENSE * bytes);
}

/* The axis of the box that has the longest stride. */
static size_t outermost(const Transfer *t)
{
    const struct Axis *axis = t->strided->axis;
    size_t found = 0;
    for (size_t k = 0; k < t->strided->rank; k++)
        if (t->size[k] > 1 && (t->size[found] == 1 || axis[k].stride > axis[found].stride))
            found = k;
    return found;
}

/* Halves the box along its outermost axis until it is worth reading. */
static int transfer_box(Transfer *t, uint64_t off, char *ordered, Err *err)
{
    const Strided *v = t->strided;
    size_t cut = outermost(t);
    uint64_t extent = dtype_width(v->dtype), bytes = extent, longest = v->axis[cut].stride;
    for (size_t k = 0; k < v->rank; k++) {
        t->pitch[k] = v->axis[k].stride;
        extent += (t->size[k] - 1) * v->axis[k].stride;
        bytes *= t->size[k];
    }
    if (is_worth_one_read(extent, bytes)) {
        TRY(blob_read(v->storage, t->window, extent, off, err));
        copy_box(t, 0, t->window, ordered);
        return t->target ? stage_write(t->target, t->window, extent, off, err) : 0;
    }
    assert(t->size[cut] > 1);
    uint64_t whole = t->size[cut], half = whole / 2, slice = extent - (whole - 1) * longest;
    /* Slices that are read side by side can be copied across. They lie an odd number of cache
     * lines apart, so that they do not push each other out of the processor's cache. */
    t->pitch[cut] = ((slice + CACHE_LINE - 1) / CACHE_LINE | 1) * CACHE_LINE;
    if (!t->target && is_worth_one_read(slice, bytes / whole) && whole <= WINDOW / t->pitch[cut]) {
        TRY(source_read_runs((Span){v->storage, off, slice}, whole, longest, t->window,
                             t->pitch[cut], err));
        copy_box(t, 0, t->window, ordered);
        return 0;
    }
    t->size[cut] = half;
    TRY(transfer_box(t, off, ordered, err));
    t->size[cut] = whole - half;
    TRY(transfer_box(t, off + half * v->axis[cut].stride, ordered + half * v->axis[cut].step, err));
    t->size[cut] = whole;
    return 0;
}

/* The part of the storage that has all of the tensor's elements. */
static Span extent_of(const Strided *v)
{
    Span extent = {v->storage, v->offset, dtype_width(v->dtype)};
    for (size_t k = 0; k < v->rank; k++)
        extent.len += (v->axis[k].size - 1) * v->axis[k].stride;
    return extent;
}

/* A large box, which is gathered in parts by several threads. */
typedef struct {
    Transfer whole;
    uint64_t off;
    char *ordered;
} Division;

static int gather_part(void *division, size_t part, void *window, Err *err)
{
    const Division *d = division;
    Transfer t = d->whole;
    size_t cut = outermost(&t);
    const struct Axis *axis = &t.strided->axis[cut];
    uint64_t start = t.size[cut] * part / PARTS;
    t.size[cut] = t.size[cut] * (part + 1) / PARTS - start;
    t.window = window;
    return t.size[cut] ? transfer_box(&t, d->off + start * axis->stride,
                                      d->ordered + start * axis->step, err)
                       : 0;
}

/* Another thread could not read from a tiled blob, whose lock this thread may hold. */
static bool is_divisible(const Transfer *t, uint64_t bytes)
{
    Span extent = extent_of(t->strided);
    return bytes >= (uint64_t)PARTS * WINDOW && !t->target && source_beneath(extent) &&
           blob_resolve(extent).len == extent.len;
}

/* Transfers whole elements, as the few boxes that a run in C order is made of. */
static int transfer(const Strided *v, Stage *target, char *ordered, uint64_t len, uint64_t at,
                    Err *err)
{
    Transfer t = {.strided = v, .target = target, .window = malloc(WINDOW)};
    int rc = t.window ? 0 : FAIL_MEMORY(err);
    while (len && rc == 0) {
        uint64_t off = v->offset, taken = 0;
        for (size_t k = 0; k < v->rank; k++) {
            const struct Axis *axis = &v->axis[k];
            uint64_t index = at / axis->step % axis->size;
            off += index * axis->stride;
            t.size[k] = taken ? axis->size : 1;
            if (!taken && at % axis->step == 0 && axis->step <= len) {
                t.size[k] = MIN(axis->size - index, len / axis->step);
                taken = t.size[k] * axis->step;
            }
        }
        Relay parts = {PARTS, WINDOW, gather_part, NULL, &(Division){t, off, ordered}};
        rc = is_divisible(&t, taken) ? workers_relay(&parts, err)
                                     : transfer_box(&t, off, ordered, err);
        ordered += taken;
        at += taken;
        len -= taken;
    }
    free(t.window);
    return rc;
}

static void swap_bytes(char *bytes, size_t len, size_t width)
{
    for (char *element = bytes; element < bytes + len; element += width)
        store_le(element, __builtin_bswap64(load_le(element, width)) >> (64 - 8 * width), width);
}

static void flip_signs(const Strided *v, char *bytes, size_t len)
{
    size_t width = dtype_width(dtype_scalar(v->dtype));
    DTypeClass class = dtypes[v->dtype].class;
    bool negated = v->flags & TENSOR_NEGATED;
    bool conjugated = (v->flags & TENSOR_CONJUGATED) && class == CLASS_COMPLEX;
    for (size_t i = 0; (negated || conjugated) && i < len / width; i++) {
        uint64_t bits = load_le(bytes + i * width, width);
        if (negated != (conjugated && i % 2))
            bits = class >= CLASS_FLOAT ? bits ^ 1ULL << (8 * width - 1) : -bits;
        store_le(bytes + i * width, bits, width);
    }
}

static int gather(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    const Strided *v = (Strided *)blob;
    TRY(transfer(v, NULL, to, len, off, err));
    if (v->flags & TENSOR_SWAPPED)
        swap_bytes(to, len, dtype_width(dtype_scalar(v->dtype)));
    flip_signs(v, to, len);
    return 0;
}

static void strided_will_read(Span span)
{
    blob_will_read(extent_of((Strided *)span.blob));
}

static int strided_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    blob_is_reading(extent_of((Strided *)blob));
    return blob_read_units(blob, dtype_width(((Strided *)blob)->dtype), gather, to, len, off, err);
}

void tensor_strides(const Tensor *tensor, int64_t strides[MOST_DIMENSIONS])
{
    int64_t step = 1;
    for (size_t k = tensor->shape.rank; k--; step *= MAX(tensor->shape.dim[k], 1))
        strides[k] = tensor->strides ? tensor->strides[k] : step;
}

static Strided *strided_new(Arena *arena, const Tensor *tensor, Blob *storage, uint64_t offset)
{
    static const BlobOps ops = {.read = strided_read, .will_read = strided_will_read};
    int64_t strides[MOST_DIMENSIONS];
    tensor_strides(tensor, strides);
    uint64_t width = dtype_width(tensor->dtype), size = shape_count(tensor->shape) * width;
    Strided *v = arena_alloc(arena, 1, sizeof *v + (tensor->shape.rank + 1) * sizeof(struct Axis));
    *v = (Strided){{&ops, size}, storage, offset, tensor->dtype, tensor->flags, 0};
    for (size_t k = 0; k < tensor->shape.rank; k++) {
        uint64_t dim = (uint64_t)tensor->shape.dim[k];
        if (dim > 1)
            v->axis[v->rank++] = (struct Axis){dim, (uint64_t)strides[k] * width, size /= dim};
    }
    if (v->rank == 0)
        v->axis[v->rank++] = (struct Axis){1, width, width};
    return v;
}

bool tensor_is_plain(const Tensor *tensor)
{
    return tensor->extent == 0 || (!tensor->strides && !(tensor->flags & ALTERED));
}

bool tensors_overlap(const Tensor *a, const Tensor *b)
{
    return a->storage == b->storage && a->offset < b->offset + b->extent &&
           b->offset < a->offset + a->extent;
}

Blob *tensor_over(Arena *arena, const Tensor *tensor, Blob *storage)
{
    if (tensor_is_plain(tensor))
        return blob_slice(arena,
                          (Span){storage, tensor->extent ? tensor->offset : 0, tensor->extent});
    return &strided_new(arena, tensor, storage, tensor->offset)->blob;
}

Blob *tensor_tiled_over(Arena *arena, const Tensor *tensor, Blob *storage, bool is_remote)
{
    enum { SURELY_CACHED = 16 << 20 };
    Tensor moved = *tensor;
    if (is_remote && tensor->extent > SURELY_CACHED) {
        storage = blob_kept_copy(
            arena, blob_whole(blob_slice(arena, (Span){storage, tensor->offset, tensor->extent})));
        moved.offset = 0;
    }
    return blob_tiled(arena, tensor_over(arena, &moved, storage));
}

/* Sets the extent from the strides, and drops them if they mean C order. */
static int measure_strides(Arena *arena, Tensor *tensor, Err *err)
{
    uint64_t last = 0, step = 1;
    bool ordered = true;
    for (size_t k = tensor->shape.rank; k--; step *= (uint64_t)tensor->shape.dim[k]) {
        uint64_t reach, stride = (uint64_t)tensor->strides[k];
        if (tensor->shape.dim[k] == 1)
            continue;
        if (stride > LARGEST_TENSOR ||
            __builtin_mul_overflow(stride, tensor->shape.dim[k] - 1, &reach) ||
            reach > LARGEST_TENSOR)
            return DAMAGED(err, "a stride of %" PRId64 " reaches past the end of the tensor's data",
                           tensor->strides[k]);
        last += reach;
        ordered &= stride == step;
    }
    tensor->extent = (last + 1) * dtype_width(tensor->dtype);
    tensor->strides =
        ordered ? NULL : arena_copy(arena, tensor->strides, tensor->shape.rank * sizeof(int64_t));
    return 0;
}

int tensor_attach(Arena *arena, Tensor *tensor, Err *err)
{
    Blob *storage = tensor->storage->blob;
    bool padded = dtype_quantized(tensor->dtype) && dtypes[tensor->dtype].bits < 8;
    TRY(shape_bytes(tensor->shape, padded ? DT_UINT8 : tensor->dtype, &tensor->extent, err));
    tensor->shape = shape_copy(arena, tensor->shape);
    if (dtype_width(tensor->dtype) == 1)
        tensor->flags &= ~TENSOR_SWAPPED;
    /* Packed quantized rows are padded in a way that only their storage's size tells. */
    if (padded)
        tensor->extent = storage->size - MIN(tensor->offset, storage->size);
    if (tensor->extent == 0 || dtypes[tensor->dtype].bits < 8)
        tensor->strides = NULL;
    if (tensor->strides)
        TRY(measure_strides(arena, tensor, err));
    if (tensor->extent && !within(tensor->offset, tensor->extent, storage->size))
        return DAMAGED(
            err, "%s at byte %" PRIu64 " does not fit in the %" PRIu64 " bytes of its storage",
            layout_text(tensor->dtype, tensor->shape).at, tensor->offset, storage->size);
    tensor->bytes = tensor_over(arena, tensor, storage);
    if (tensor->strides && tensor->storage->part && tensor->bytes->size > WINDOW)
        tensor->bytes = tensor_tiled_over(arena, tensor, storage, blob_is_remote(storage));
    return 0;
}

static int scatter_chunk(void *strided, void *bytes, size_t len, uint64_t at, Err *err)
{
    const Strided *v = strided;
    flip_signs(v, bytes, len);
    if (v->flags & TENSOR_SWAPPED)
        swap_bytes(bytes, len, dtype_width(dtype_scalar(v->dtype)));
    return transfer(v, (Stage *)v->storage, bytes, len, at, err);
}

/* False only if no two elements can share a place. */
static bool may_alias(const Strided *v)
{
    for (size_t k = 0; k < v->rank; k++) {
        uint64_t inner = dtype_width(v->dtype);
        for (size_t j = 0; j < v->rank; j++)
            if (j != k && v->axis[j].stride <= v->axis[k].stride)
                inner += (v->axis[j].size - 1) * v->axis[j].stride;
        if (v->axis[k].stride < inner)
            return true;
    }
    return false;
}

int tensor_scatter(Arena *arena, const Tensor *tensor, Blob *bytes, Blob **extent, Err *err)
{
    Stage *stage = stage_new(NULL);
    if (!stage)
        return FAIL_MEMORY(err);
    arena_defer(arena, stage_free, stage);
    *extent = &stage->blob;
    Strided *v = strided_new(arena, tensor, &stage->blob, 0);
    TRY(stage_copy(stage, (Span){tensor->storage->blob, tensor->offset, tensor->extent}, 0, err));
    TRY(blob_scan(blob_whole(bytes), scatter_chunk, v, err));
    int same = may_alias(v) ? blob_equal(blob_whole(&v->blob), blob_whole(bytes), err) : 1;
    if (same == 0)
        return REFUSE(err, "it is an expanded tensor, and elements that share one place were given "
                           "different values");
    return MIN(same, 0);
}

const int64_t *strides_fortran(Arena *arena, Shape shape)
{
    int64_t *strides = NEW_ARRAY(arena, int64_t, shape.rank);
    uint64_t step = 1;
    for (size_t k = 0; k < shape.rank; step *= (uint64_t)shape.dim[k++])
        strides[k] = (int64_t)step;
    return strides;
}
