#include "core/pickle/numpy.h"

#include "core/pickle/bytes.h"

#include <inttypes.h>

#define RECONSTRUCT "numpy.core.multiarray._reconstruct"
#define FROM_BUFFER "numpy.core.numeric._frombuffer"

/* Where the parts are: in a reconstructed array's state, and in _frombuffer's arguments. */
enum { STATE_SHAPE = 1, STATE_DTYPE, STATE_FORTRAN, STATE_DATA, STATE_COUNT };
enum { ARG_DATA, ARG_DTYPE, ARG_SHAPE, ARG_ORDER, ARG_AXES };
/* dill passes the function, its arguments, the state and any attributes to a function of its own.
 */
enum { DILL_FUNCTION, DILL_ARGS, DILL_STATE };

static bool is_dills(const Pk *node)
{
    return (pk_calls(node, "dill._dill._create_array") ||
            pk_calls(node, "dill.dill._create_array")) &&
           pk_names(pk_arg(node, DILL_FUNCTION), RECONSTRUCT);
}

/* The state of an array that is made empty and then filled, or NULL for any other node. */
static Pk *state_of(const Pk *node)
{
    Pk *state = is_dills(node)                        ? pk_arg(node, DILL_STATE)
                : node && pk_calls(node, RECONSTRUCT) ? node->state
                                                      : NULL;
    return pk_count(state) == STATE_COUNT ? state : NULL;
}

static void set_parts(Pickle *pickle, Pk *node, Pk *parts)
{
    if (is_dills(node))
        (node->args = pk_clone(pickle, node->args))->items.at[DILL_STATE] = parts;
    else
        *(pk_calls(node, FROM_BUFFER) ? &node->args : &node->state) = parts;
}

static DType read_dtype(const Pk *node, bool *swapped)
{
    if (!pk_calls(node, "numpy.dtype"))
        return DT_NONE;
    *swapped = pk_is(pk_at(node->state, 1), ">");
    return dtype_from_numpy(pk_text(pk_arg(node, 0)));
}

static bool read_payload(Pk *node, NumpyArray *out)
{
    static Pk empty = {.kind = PK_BYTES};
    out->payload = pk_calls(node, "builtins.bytes") && !pk_arg(node, 0) ? &empty : pk_payload(node);
    out->shared |= out->payload && (node->shared || out->payload->shared);
    return out->payload;
}

/* With order "K" the stored shape is in memory order, and `axes` says where each dimension goes. */
static bool set_strides(NumpyArray *a, bool fortran, const Pk *axes)
{
    Layout stored = a->layout;
    int64_t strides[MOST_DIMENSIONS], order[MOST_DIMENSIONS];
    uint64_t step = 1, seen = 0;
    size_t n = stored.rank;
    for (size_t i = 0; i < n; i++) {
        size_t k = fortran ? i : n - 1 - i;
        strides[k] = (int64_t)step;
        step *= (uint64_t)stored.dim[k];
        order[i] = (int64_t)i;
    }
    if (axes && (!pk_to_ints(axes, order, MOST_DIMENSIONS, &n) || n != stored.rank))
        return false;
    for (size_t i = 0; i < n; i++) {
        if ((uint64_t)order[i] >= n || seen >> order[i] & 1)
            return false;
        seen |= 1ULL << order[i];
        a->layout.dim[i] = stored.dim[order[i]];
        a->strides[i] = strides[order[i]];
    }
    return true;
}

bool numpy_array(const Pk *node, NumpyArray *out)
{
    bool built = state_of(node);
    if (!built && !pk_calls(node, FROM_BUFFER))
        return false;
    const Pk *parts = built ? state_of(node) : node->args;
    const Pk *order = pk_at(parts, built ? STATE_FORTRAN : ARG_ORDER);
    bool fortran = pk_is(order, "F") ||
                   ((pk_is_kind(order, PK_BOOL) || pk_is_kind(order, PK_INT)) && order->integer);
    out->shared = parts->shared;
    out->layout.dtype = read_dtype(pk_at(parts, built ? STATE_DTYPE : ARG_DTYPE), &out->swapped);
    return out->layout.dtype && read_payload(pk_at(parts, built ? STATE_DATA : ARG_DATA), out) &&
           pk_to_ints(pk_at(parts, built ? STATE_SHAPE : ARG_SHAPE), out->layout.dim,
                      MOST_DIMENSIONS, &out->layout.rank) &&
           set_strides(out, fortran, pk_is(order, "K") ? pk_at(parts, ARG_AXES) : NULL);
}

Pk *numpy_other_array(const Pk *node)
{
    NumpyArray array;
    bool masked = pk_calls(node, "numpy.ma.core._mareconstruct");
    const Pk *parts = masked ? node->state : state_of(node),
             *dtype = parts                         ? pk_at(parts, STATE_DTYPE)
                      : pk_calls(node, FROM_BUFFER) ? pk_arg(node, ARG_DTYPE)
                                                    : NULL;
    Str code = pk_text(pk_arg(dtype, 0));
    if (!dtype || numpy_array(node, &array) || (code.n && char_in(code.at[0], "OUS")))
        return NULL;
    return pk_payload(parts ? pk_at(parts, STATE_DATA) : pk_arg(node, ARG_DATA));
}

bool numpy_is_plain_array(const Pk *node)
{
    NumpyArray array;
    return numpy_array(node, &array) && !is_dills(node) &&
           (pk_calls(node, FROM_BUFFER) || pk_names(pk_arg(node, 0), "numpy.ndarray"));
}

bool numpy_same_layout(const NumpyArray *a, const NumpyArray *b)
{
    return a->layout.dtype == b->layout.dtype && a->swapped == b->swapped &&
           shape_eq(layout_shape(&a->layout), layout_shape(&b->layout)) &&
           memcmp(a->strides, b->strides, a->layout.rank * sizeof *a->strides) == 0;
}

int numpy_bytes(Arena *arena, const NumpyArray *array, Blob **out, Err *err)
{
    Shape shape = layout_shape(&array->layout);
    uint64_t size;
    TRY(shape_bytes(shape, array->layout.dtype, &size, err));
    if (!payload_fits(array->payload, size))
        return DAMAGED(err, "an array of %s has %" PRIu64 " bytes, where %" PRIu64 " were expected",
                       layout_text(array->layout.dtype, shape).at, array->payload->data.len, size);
    *out = payload_bytes(arena, array->payload, size);
    return 0;
}

/* `old` is an earlier payload, whose kind the new payload keeps, or NULL. */
static Pk *new_payload(Pickle *p, const Pk *old, Blob *bytes)
{
    return pk_data(p,
                   pk_is_kind(old, PK_STR8) || pk_is_kind(old, PK_BYTEARRAY) ? old->kind : PK_BYTES,
                   blob_whole(bytes));
}

void numpy_set_bytes(Pickle *pickle, Pk *node, Blob *bytes)
{
    Pk *parts = pk_clone(pickle, state_of(node) ? state_of(node) : node->args);
    Pk **payload = &parts->items.at[state_of(node) ? STATE_DATA : ARG_DATA];
    *payload = new_payload(pickle, *payload, bytes);
    set_parts(pickle, node, parts);
}

static Pk *new_dtype(Pickle *p, DType dtype)
{
    Pk *none = pk_new(p, PK_NONE), *unset = pk_int(p, -1);
    Pk *node = pk_call(
        p, pk_global(p, "numpy", "dtype"),
        PK_TUPLE_OF(p, pk_str(p, dtypes[dtype].numpy), pk_bool(p, false), pk_bool(p, true)));
    node->state = PK_TUPLE_OF(p, pk_int(p, 3), pk_str(p, dtype_width(dtype) == 1 ? "|" : "<"), none,
                              none, none, unset, unset, pk_int(p, 0));
    return node;
}

void numpy_set_array(Pickle *p, Pk *node, const Pk *like, DType dtype, Shape shape, Blob *bytes)
{
    Pk *dims = pk_ints(p, shape.dim, shape.rank);
    Pk made =
        *pk_call(p, like ? like->callee : pk_global(p, "numpy.core.multiarray", "_reconstruct"),
                 like ? like->args : NULL);
    if (!like)
        made.args = PK_TUPLE_OF(p, pk_global(p, "numpy", "ndarray"), pk_ints(p, (int64_t[]){0}, 1),
                                pk_string(p, PK_BYTES, str("b")));
    if (pk_calls(like, FROM_BUFFER))
        made.args = PK_TUPLE_OF(p, new_payload(p, pk_arg(like, ARG_DATA), bytes),
                                new_dtype(p, dtype), dims, pk_str(p, "C"));
    else
        set_parts(p, &made,
                  PK_TUPLE_OF(p, pk_int(p, 1), dims, new_dtype(p, dtype), pk_bool(p, false),
                              new_payload(p, pk_at(state_of(like), STATE_DATA), bytes)));
    pk_become(node, &made);
}

int numpy_scalar(Pickle *pickle, const Pk *node, DType *dtype, char element[16], Err *err)
{
    NumpyArray one = {0};
    Blob *bytes;
    if (!pk_calls(node, "numpy.core.multiarray.scalar"))
        return 0;
    *dtype = one.layout.dtype = read_dtype(pk_arg(node, 0), &one.swapped);
    if (!*dtype || one.swapped || !read_payload(pk_arg(node, 1), &one))
        return 0;
    Arena *scratch = arena_child(pickle->arena);
    TRY(numpy_bytes(scratch, &one, &bytes, err));
    TRY(blob_read(bytes, element, bytes->size, 0, err));
    arena_free(scratch);
    return 1;
}

Pk *numpy_new_scalar(Pickle *pickle, const Pk *like, const char *element)
{
    bool swapped;
    Str bytes = arena_str(pickle->arena,
                          (Str){element, dtype_width(read_dtype(pk_arg(like, 0), &swapped))});
    Pk *payload = new_payload(pickle, pk_arg(like, 1), blob_memory(pickle->arena, bytes));
    return pk_call(pickle, like->callee, PK_TUPLE_OF(pickle, pk_arg(like, 0), payload));
}
