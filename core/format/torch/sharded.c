#include "core/format/torch/sharded.h"

#include "core/format/torch/forms.h"
#include "core/format/torch/types.h"

enum { ARG_CLASS, ARG_DTYPE, ARG_SIZE };
enum { OUTER_STATE = 3 };

typedef struct {
    Arena *arena;
    RankArchive *rank;
    Sharded *out;
} Reader;

static bool is_class(const Pk *node, const char *name)
{
    return pk_is_kind(node, PK_GLOBAL) && str_starts(node->module, "torch.") &&
           str_is(node->name, name);
}

static bool is_instance(const Pk *node, const char *class)
{
    return pk_is_kind(node, PK_CALL) && is_class(node->callee, class);
}

static int add_piece(Reader *r, Pk *node, const int64_t *start, const int64_t *size, Err *err)
{
    Shape shape = {size, r->out->shape.rank};
    const Tensor *tensor;
    TRY(rank_tensor(r->rank, node, &tensor, err));
    bool is_empty = false;
    for (size_t k = 0; k < shape.rank; k++)
        is_empty |= size[k] == 0;
    if (is_empty && tensor && !tensor->bytes->size)
        return 0;
    if (!tensor || tensor->dtype != r->out->dtype || !shape_eq(tensor->shape, shape))
        return DAMAGED(err, "this rank's piece should be %s, and is %s",
                       layout_text(r->out->dtype, shape).at,
                       tensor ? layout_text(tensor->dtype, tensor->shape).at : "no plain tensor");
    PUSH(r->arena, &r->out->pieces,
         (LocalPiece){tensor, shape_copy(r->arena, (Shape){start, shape.rank}).dim});
    return 0;
}

static int read_shards(Reader *r, const Pk *shards, Err *err)
{
    for (size_t i = 0; i < pk_count(shards); i++) {
        const Pk *about = pk_attribute(pk_at(shards, i), "metadata");
        Layout start, size;
        if (!pk_to_ints(pk_attribute(about, "shard_offsets"), start.dim, MOST_DIMENSIONS,
                        &start.rank) ||
            !pk_to_ints(pk_attribute(about, "shard_sizes"), size.dim, MOST_DIMENSIONS,
                        &size.rank) ||
            start.rank != r->out->shape.rank || size.rank != start.rank)
            return DAMAGED(err, "a shard of it has no place and size in each dimension");
        TRY(add_piece(r, pk_attribute(pk_at(shards, i), "tensor"), start.dim, size.dim, err));
    }
    return 0;
}

/* The mesh is a tensor of ranks up to torch 2.8, and a layout of sizes and strides after that. An
 * axis of a layout may itself be made of several. */
static bool read_mesh(Pk *mesh, Layout *out)
{
    const Pk *layout = pk_attribute(mesh, "_layout"), *axes = pk_attribute(layout, "axes");
    Rebuild ranks;
    if (!layout)
        return torch_find_rebuild(pk_attribute(mesh, "mesh"), &ranks) &&
               pk_to_ints(pk_at(*ranks.args, ARG_SHAPE), out->dim, MOST_DIMENSIONS, &out->rank);
    axes = axes ? axes : pk_attribute(layout, "shape");
    out->rank = pk_count(axes);
    for (size_t i = 0; i < MIN(out->rank, (size_t)MOST_DIMENSIONS); i++) {
        const Pk *axis = pk_at(axes, i), *shape = pk_attribute(axis, "shape");
        Layout parts = {.rank = 1, .dim = {axis->kind == PK_INT ? axis->integer : 0}};
        if (axis->kind != PK_INT &&
            !pk_to_ints(shape ? shape : axis, parts.dim, MOST_DIMENSIONS, &parts.rank))
            return false;
        for (out->dim[i] = 1; parts.rank--;)
            if (__builtin_mul_overflow(out->dim[i], parts.dim[parts.rank], &out->dim[i]))
                return false;
    }
    return out->rank <= MOST_DIMENSIONS;
}

typedef struct {
    const Pk *placements;
    Layout mesh, place; /* the sizes of the mesh, and this rank's place in it */
    Layout start, size; /* of the piece */
} Cutting;

static int64_t int_attribute(const Pk *object, const char *name)
{
    const Pk *value = pk_attribute(object, name);
    return pk_is_kind(value, PK_INT) ? value->integer : -1;
}

/* As torch.chunk does: the last pieces may be short or empty. */
static int cut(Cutting *c, size_t axis, Err *err)
{
    int64_t k = int_attribute(pk_at(c->placements, axis), "dim"), ranks = c->mesh.dim[axis];
    if (k < 0 || (size_t)k >= c->size.rank || c->place.dim[axis] < 0 ||
        c->place.dim[axis] >= ranks || ranks > MOST_CUTS)
        return DAMAGED(err, "it is sharded along a dimension, or on a rank, that is not there");
    int64_t n = c->size.dim[k], each = n / ranks + (n % ranks > 0),
            before = MIN(n, each * c->place.dim[axis]);
    c->start.dim[k] += before;
    c->size.dim[k] = MIN(each, n - before);
    return 0;
}

/* FSDP over tensor parallelism cuts what the later axes of the mesh have cut already. Any other
 * stride would give a rank pieces that are no box. */
static int check_stride(const Cutting *c, size_t axis, Err *err)
{
    const Pk *placement = pk_at(c->placements, axis);
    uint64_t later = 1;
    for (size_t i = axis + 1; i < c->mesh.rank; i++)
        if (int_attribute(pk_at(c->placements, i), "dim") == int_attribute(placement, "dim"))
            later *= (uint64_t)c->mesh.dim[i];
    return later == (uint64_t)int_attribute(placement, "split_factor")
               ? 0
               : DAMAGED(err, "it is sharded with a stride that ckptfs does not follow");
}

static int read_dtensor(Reader *r, const Pk *state, Err *err)
{
    const Pk *spec = pk_get(state, "_spec");
    Pk *mesh = pk_attribute(spec, "mesh");
    const Pk *place = pk_attribute(mesh, "_coordinate_on_dim");
    Cutting c = {.placements = pk_attribute(spec, "placements"),
                 .size = layout_of(r->out->dtype, r->out->shape)};
    if (pk_is_kind(place, PK_NONE)) /* this rank is not in the mesh */
        return 0;
    if (!read_mesh(mesh, &c.mesh) ||
        !pk_to_ints(place, c.place.dim, MOST_DIMENSIONS, &c.place.rank) ||
        c.place.rank != c.mesh.rank || pk_count(c.placements) != c.mesh.rank)
        return DAMAGED(err, "its mesh cannot be read");
    for (size_t i = 0; i < c.mesh.rank; i++) {
        const Pk *placement = pk_at(c.placements, i);
        if (is_instance(placement, "Shard"))
            TRY(cut(&c, i, err));
        else if (!is_instance(placement, "_StridedShard") && !is_instance(placement, "Replicate"))
            return DAMAGED(err, "it is neither sharded nor replicated, but perhaps a partial sum, "
                                "which ckptfs does not compute");
    }
    for (size_t i = c.mesh.rank; i--;) {
        if (!is_instance(pk_at(c.placements, i), "_StridedShard"))
            continue;
        TRY(check_stride(&c, i, err));
        TRY(cut(&c, i, err));
    }
    return add_piece(r, pk_get(state, "_local_tensor"), c.start.dim, c.size.dim, err);
}

bool sharded_recognizes(Pk *node)
{
    Rebuild call;
    return torch_find_call(node, &call) &&
           pk_names(*call.callee, "torch._utils._rebuild_wrapper_subclass") &&
           (is_class(pk_at(*call.args, ARG_CLASS), "DTensor") ||
            is_class(pk_at(*call.args, ARG_CLASS), "ShardedTensor"));
}

int sharded_read(Arena *arena, RankArchive *rank, Pk *node, Sharded **out, Err *err)
{
    Rebuild call;
    Layout layout;
    uint64_t bytes;
    torch_find_call(node, &call);
    const Pk *class = pk_at(*call.args, ARG_CLASS), *dtype = pk_at(*call.args, ARG_DTYPE),
             *size = pk_at(*call.args, ARG_SIZE), *state = pk_arg(node, OUTER_STATE);
    layout.dtype =
        pk_is_kind(dtype, PK_GLOBAL) ? torch_type(dtype_named(dtype->name))->dtype : DT_NONE;
    if (!layout.dtype || !torch_read_size(size, &layout))
        return DAMAGED(err, "it has no dtype, or no shape of at most %d dimensions",
                       MOST_DIMENSIONS);
    TRY(shape_bytes(layout_shape(&layout), layout.dtype, &bytes, err));
    Reader r = {arena, rank, *out = NEW(arena, Sharded)};
    *r.out = (Sharded){.dtype = layout.dtype, .shape = shape_copy(arena, layout_shape(&layout))};
    return is_class(class, "DTensor") ? read_dtensor(&r, pk_at(state, 1), err)
                                      : read_shards(&r, pk_at(state, 0), err);
}
