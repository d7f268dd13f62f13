/* torch.save's first format: a tar archive. Its member `storages` has the bytes, `tensors` the
 * layouts, and `pickle` the object, in which a persistent id is the number of a storage or a
 * tensor. Those ids become the calls and ids of later formats before the graph is walked. */
#include "core/blob/reader.h"
#include "core/codec/tar.h"
#include "core/format/format.h"
#include "core/format/torch/pickled.h"
#include "core/format/torch/types.h"

#include <inttypes.h>

typedef struct {
    Model *model;
    Part *part;
    Pickle *object;
    Map node_of;  /* by number, as text: what stands for a storage or a tensor in the object */
    Map bytes_of; /* by number, as text: the blob of a storage that is no view */
} Loader;

static int probe(Probe *probe, Err *err)
{
    Span member;
    int found = probe->blob ? tar_find(probe->blob, "sys_info", &member, err) : 0;
    probe->minor = found > 0;
    return found;
}

static int open_member(const Loader *l, const char *name, Reader *out, Err *err)
{
    Blob *file = &l->part->source->blob;
    Span member;
    int found = tar_find(file, name, &member, err);
    TRY(found);
    if (!found || !within(member.off, member.len, file->size))
        return DAMAGED(err, "its member '%s' is missing or cut short", name);
    reader_start(out, blob_slice(&l->model->arena, member), 0);
    return 0;
}

static int next_pickle(const Loader *l, Reader *r, Pk **root, Err *err)
{
    Pickle pickle;
    TRY(pickle_read(l->object->arena, r->blob, r->pos, &pickle, err));
    r->pos = pickle.end;
    *root = pickle.root;
    return 0;
}

static int read_count(const Loader *l, Reader *r, int64_t *count, Err *err)
{
    Pk *root;
    TRY(next_pickle(l, r, &root, err));
    *count = root->kind == PK_INT ? root->integer : -1;
    if (*count > MOST_ITEMS)
        return FAIL(err, EFBIG, "it has more than the limit of %d tensors and values", MOST_ITEMS);
    return *count < 0 ? DAMAGED(err, "it does not say how many tensors or storages it has") : 0;
}

static Str number_of(const Loader *l, const Pk *node)
{
    return pk_is_kind(node, PK_INT) ? str(arena_printf(l->object->arena, "%" PRId64, node->integer))
                                    : pk_text(node);
}

static void define(Loader *l, const Pk *number, Pk *node)
{
    *map_slot(l->object->arena, &l->node_of, number_of(l, number)) = node;
}

static int read_storage(Loader *l, Reader *r, Err *err)
{
    enum { NUMBER, LOCATION, CLASS };
    Pickle *p = l->object;
    Pk *facts, *class = pk_new(p, PK_GLOBAL);
    uint64_t count;
    TRY(next_pickle(l, r, &facts, err));
    TRY(reader_le(r, 8, &count, "the size of a storage", err));
    DType dtype = torch_storage_dtype(pk_at(facts, CLASS));
    if (!dtype)
        return DAMAGED(err, "a storage is of an unknown class");
    Span bytes = {r->blob, r->pos, MIN(count, LARGEST_TENSOR) * dtype_width(dtype)};
    TRY(reader_skip(r, bytes.len, "a storage", err));
    Str key = number_of(l, pk_at(facts, NUMBER));
    pk_become(class, pk_at(facts, CLASS));
    Pk *id = PK_TUPLE_OF(p, pk_str(p, "storage"), class, pk_string(p, PK_STR, key),
                         pk_str(p, "cpu"), pk_int(p, (int64_t)count), pk_new(p, PK_NONE));
    if (map_get(&l->bytes_of, key))
        return DAMAGED(err, "it has the storage '%.*s' twice", STR_ARG(key));
    define(l, pk_at(facts, NUMBER), pk_sequence(p, PK_PERSID, &id, 1));
    *map_slot(p->arena, &l->bytes_of, key) = blob_slice(&l->model->arena, bytes);
    return 0;
}

static int add_view(Loader *l, const Pk *view, Err *err)
{
    enum { NUMBER, WHOLE, OFFSET, LENGTH };
    Pickle *p = l->object;
    const Pk *whole = torch_storage_id(map_get(&l->node_of, number_of(l, pk_at(view, WHOLE))));
    if (!whole || pk_count(pk_at(whole, ID_VIEW)) || !pk_is_kind(pk_at(view, OFFSET), PK_INT) ||
        !pk_is_kind(pk_at(view, LENGTH), PK_INT))
        return DAMAGED(err, "a view of a storage has no storage, offset or length");
    Pk *id = pk_clone(p, whole);
    id->items.at[ID_VIEW] =
        pk_ints(p, (int64_t[]){0, pk_at(view, OFFSET)->integer, pk_at(view, LENGTH)->integer}, 3);
    define(l, pk_at(view, NUMBER), pk_sequence(p, PK_PERSID, &id, 1));
    return 0;
}

static int read_storages(Loader *l, Err *err)
{
    Reader r;
    int64_t count;
    Pk *views;
    TRY(open_member(l, "storages", &r, err));
    TRY(read_count(l, &r, &count, err));
    while (count--)
        TRY(read_storage(l, &r, err));
    TRY(next_pickle(l, &r, &views, err));
    for (size_t i = 0; i < pk_count(views); i++)
        TRY(add_view(l, pk_at(views, i), err));
    return 0;
}

/* The rank takes eight bytes, of which four count. Then come the shape, strides and offset. */
static int read_tensor(Loader *l, Reader *r, Err *err)
{
    enum { NUMBER, STORAGE };
    Pickle *p = l->object;
    int64_t numbers[2 * MOST_DIMENSIONS + 1];
    uint64_t rank;
    Pk *facts;
    TRY(next_pickle(l, r, &facts, err));
    TRY(reader_le(r, 8, &rank, "the rank of a tensor", err));
    Pk *storage = map_get(&l->node_of, number_of(l, pk_at(facts, STORAGE)));
    if ((rank &= UINT32_MAX) > MOST_DIMENSIONS || !torch_storage_id(storage))
        return DAMAGED(err, "a tensor has no storage, or more than %d dimensions", MOST_DIMENSIONS);
    TRY(reader_bytes(r, numbers, (2 * rank + 1) * 8, "the layout of a tensor", err));
    define(l, pk_at(facts, NUMBER),
           pk_call(p, pk_global(p, "torch._utils", "_rebuild_tensor"),
                   PK_TUPLE_OF(p, storage, pk_int(p, numbers[2 * rank]), pk_ints(p, numbers, rank),
                               pk_ints(p, numbers + rank, rank))));
    return 0;
}

static int read_tensors(Loader *l, Err *err)
{
    Reader r;
    int64_t count;
    TRY(open_member(l, "tensors", &r, err));
    TRY(read_count(l, &r, &count, err));
    while (count--)
        TRY(read_tensor(l, &r, err));
    return 0;
}

/* An id that is a tuple stands for its first item, a class. */
static int resolve_ids(Loader *l, size_t n, Err *err)
{
    for (size_t i = 0; i < n; i++) {
        Pk *node = l->object->nodes.at[i], *id = node->kind == PK_PERSID ? node->items.at[0] : NULL;
        if (!id)
            continue;
        Pk *meant = pk_count(id) ? pk_at(id, 0) : map_get(&l->node_of, number_of(l, id));
        if (!meant || (pk_count(id) && meant->kind != PK_GLOBAL))
            return DAMAGED(err, "it names a tensor or a storage that it does not hold");
        pk_become(node, meant);
        meant->marks |= MARK_SEEN;
    }
    return 0;
}

static int load(Model *model, Part *part, Err *err)
{
    Arena *scratch = arena_child(&model->arena);
    TorchScope *scope = NEW(&model->arena, TorchScope);
    Pickle object;
    Loader l = {.model = model, .part = part, .object = &object};
    Reader r;
    TRY(open_member(&l, "pickle", &r, err));
    TRY(pickle_read(scratch, r.blob, 0, &object, err));
    size_t own_nodes = object.nodes.n;
    TRY(read_storages(&l, err));
    TRY(read_tensors(&l, err));
    TRY(resolve_ids(&l, own_nodes, err));
    TRY(torch_find_storages(model, &object, scope, err));
    for (size_t i = 0; i < scope->storages.n; i++)
        scope->storages.at[i]->storage =
            model_add_storage(model, part, map_get(&l.bytes_of, scope->storages.at[i]->key));
    TRY(torch_load_pickle(model, part, &object, scope, err));
    model_fix(model, "it is in torch's early tar format; 'ckptfs convert' makes a current one");
    arena_free(scratch);
    return 0;
}

/* Only the bytes of tensors change, so the file is the old one with the edits laid over it. */
static int rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    return format_plan_patched(part->source, draft, plan, err);
}

const Format format_torch_early = {
    .name = "torch-tar",
    .framework = TORCH_FRAMEWORK,
    .probe = probe,
    .load = load,
    .holds = torch_holds,
    .rewrite = rewrite,
};
