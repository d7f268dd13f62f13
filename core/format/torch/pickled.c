#include "core/format/torch/pickled.h"

#include "core/format/embedded.h"
#include "core/format/torch/types.h"

enum { ARG_QUANTIZER = 4, ARG_DTYPE = 6 };

DType torch_storage_dtype(const Pk *class)
{
    if (!pk_is_kind(class, PK_GLOBAL))
        return DT_NONE;
    return str_is(class->name, "UntypedStorage") ? DT_UINT8
                                                 : torch_type_of_storage(class->name)->dtype;
}

static DType storage_dtype(const Pk *id)
{
    return torch_storage_dtype(pk_at(id, ID_CLASS));
}

TorchStorage *torch_storage_of(const TorchScope *scope, const Pk *persid)
{
    const Pk *id = torch_storage_id(persid);
    return id ? map_get(&scope->by_key, pk_text(pk_at(id, ID_KEY))) : NULL;
}

int torch_find_storages(Model *model, const Pickle *pickle, TorchScope *out, Err *err)
{
    for (size_t i = 0; i < pickle->nodes.n; i++) {
        const Pk *id = torch_storage_id(pickle->nodes.at[i]), *count = pk_at(id, ID_COUNT);
        if (!id || torch_storage_of(out, pickle->nodes.at[i]))
            continue;
        Str key = arena_str(&model->arena, pk_text(pk_at(id, ID_KEY)));
        if (!key.n || !storage_dtype(id) || !pk_is_kind(count, PK_INT) || count->integer < 0)
            return DAMAGED(err, "the storage '%.*s' is of an unknown class, or has no key or size",
                           STR_ARG(key));
        TorchStorage *storage = NEW(&model->arena, TorchStorage);
        *storage = (TorchStorage){.key = key, .width = dtype_width(storage_dtype(id))};
        if ((uint64_t)count->integer > LARGEST_TENSOR / storage->width)
            return FAIL(err, EFBIG, "the storage '%.*s' is larger than the limit of 64 TiB",
                        STR_ARG(key));
        storage->size = (uint64_t)count->integer * storage->width;
        *map_slot(&model->arena, &out->by_key, key) = storage;
        PUSH(&model->arena, &out->storages, storage);
    }
    return 0;
}

static bool is_true(const Pk *node)
{
    return pk_is_kind(node, PK_BOOL) && node->integer;
}

static uint64_t count_at(const Pk *tuple, size_t index)
{
    const Pk *node = pk_at(tuple, index);
    return pk_is_kind(node, PK_INT) ? MIN((uint64_t)node->integer, LARGEST_TENSOR) : 0;
}

/* `args` is NULL for a storage that stands by itself, which shows as a row of its elements. */
static int add_tensor(Walk *walk, Item *folder, Str key, const Pk *persid, const Pk *callee,
                      const Pk *args, Err *err)
{
    const TorchScope *scope = walk->context;
    const TorchStorage *storage = torch_storage_of(scope, persid);
    const Pk *id = torch_storage_id(persid), *slice = pk_at(id, ID_VIEW),
             *metadata = pk_at(args, pk_count(args) - 1), *dtype = pk_at(args, ARG_DTYPE);
    Layout layout = {storage_dtype(id),
                     1,
                     {(int64_t)(pk_count(slice) ? count_at(slice, 2) : count_at(id, ID_COUNT))}};
    int64_t strides[MOST_DIMENSIONS] = {1};
    size_t rank = 1;
    if (args && (!pk_to_ints(pk_at(args, ARG_SHAPE), layout.dim, MOST_DIMENSIONS, &layout.rank) ||
                 !pk_to_ints(pk_at(args, ARG_STRIDES), strides, MOST_DIMENSIONS, &rank) ||
                 rank != layout.rank))
        return DAMAGED(
            err, "its shape and strides are not integers, one of each for at most %d dimensions",
            MOST_DIMENSIONS);
    if (callee && str_is(callee->name, "_rebuild_tensor_v3"))
        layout.dtype =
            pk_is_kind(dtype, PK_GLOBAL) ? torch_type(dtype_named(dtype->name))->dtype : DT_NONE;
    if (!layout.dtype || !storage)
        return DAMAGED(err, "its dtype is unknown");
    if (!storage->storage) {
        Buf path = {.arena = &walk->model->arena};
        buf_str(&path, key);
        for (const Item *above = folder; above->parent && above->parent->parent;
             above = above->parent)
            path = (Buf){
                .at = arena_printf(path.arena, "%.*s/%s", STR_WHOLE(above->key), buf_text(&path)),
                .arena = path.arena};
        PUSH(&walk->model->arena, &walk->model->lost, str(buf_text(&path)));
        return 0;
    }
    Tensor spec = {.dtype = layout.dtype,
                   .shape = layout_shape(&layout),
                   .strides = strides,
                   .storage = storage->storage},
           *tensor;
    spec.offset = count_at(slice, 1) * storage->width +
                  count_at(args, ARG_OFFSET) * dtype_width(layout.dtype);
    spec.flags = (scope->big_endian ? TENSOR_SWAPPED : 0) |
                 (is_true(pk_get(metadata, "conj")) ? TENSOR_CONJUGATED : 0) |
                 (is_true(pk_get(metadata, "neg")) ? TENSOR_NEGATED : 0);
    TRY(model_add_tensor(walk->model, &spec, &tensor, err));
    if (walk->frozen || !callee || !str_starts(callee->name, "_rebuild_tensor"))
        tensor->flags |= TENSOR_RIGID;
    walk_add_item(walk, folder, ITEM_TENSOR, key)->tensor = tensor;
    return 0;
}

/* Adds the items of a tuple as the named parts of one value. A NULL name leaves one out. */
static int add_parts(Walk *walk, Item *parts, Pk *tuple, const char *const *names, size_t n,
                     Err *err)
{
    bool frozen = walk->frozen;
    Item *item;
    parts->flags |= ITEM_PARTS;
    walk->frozen = true;
    for (size_t i = 0; i < MIN(n, pk_count(tuple)); i++)
        if (names[i])
            TRY(walk_slot(walk, parts, str(names[i]), (Slot){tuple, i}, &item, err));
    walk->frozen = frozen;
    return 0;
}

static int add_sparse(Walk *walk, Item *parts, Pk *args, Err *err)
{
    static const char *const coordinates[] = {"indices", "values", "size"};
    static const char *const by_row[] = {"crow_indices", "col_indices", "values", "size"};
    static const char *const by_column[] = {"ccol_indices", "row_indices", "values", "size"};
    const Pk *layout = pk_at(args, 0);
    Str name = layout->kind == PK_GLOBAL ? layout->name : pk_text(pk_arg(layout, 0));
    bool coo = str_ends(name, "coo");
    return add_parts(walk, parts, pk_at(args, 1),
                     coo                   ? coordinates
                     : str_ends(name, "r") ? by_row
                                           : by_column,
                     coo ? 3 : 4, err);
}

static int add_jagged(Walk *walk, Item *parts, Pk *dict, Err *err)
{
    bool frozen = walk->frozen;
    parts->flags |= ITEM_PARTS;
    walk->frozen = true;
    TRY(walk_entries(walk, parts, dict, err));
    walk->frozen = frozen;
    return 0;
}

/* The tensors that are made of other tensors. */
typedef enum { NOT_COMPOSITE, SPARSE, NESTED, JAGGED } Composite;

static Composite composite_of(const Rebuild *r)
{
    if (pk_names(*r->callee, "torch._utils._rebuild_sparse_tensor") && pk_count(*r->args) == 2)
        return SPARSE;
    if (pk_names(*r->callee, "torch._utils._rebuild_nested_tensor"))
        return NESTED;
    return pk_names(*r->callee, "torch.nested._internal.nested_tensor._rebuild_njt") &&
                   pk_is_kind(pk_at(*r->args, 0), PK_DICT)
               ? JAGGED
               : NOT_COMPOSITE;
}

static int add_composite(Walk *walk, Item *folder, Str key, const Rebuild *r, Err *err)
{
    static const char *const nested[] = {"values", "sizes", "strides", "offsets"};
    Item *parts = walk_add_item(walk, folder, ITEM_FOLDER, key);
    Composite kind = composite_of(r);
    return kind == SPARSE   ? add_sparse(walk, parts, *r->args, err)
           : kind == NESTED ? add_parts(walk, parts, *r->args, nested, COUNT(nested), err)
                            : add_jagged(walk, parts, pk_at(*r->args, 0), err);
}

static int add_rebuilt(Walk *walk, Item *folder, Str key, const Pk *node, const Rebuild *r,
                       Err *err)
{
    static const char *const per_channel[] = {NULL, "scales", "zero_points", "axis"};
    Model *model = walk->model;
    Pk *quantizer =
        str_is((*r->callee)->name, "_rebuild_qtensor") ? pk_at(*r->args, ARG_QUANTIZER) : NULL;
    if (pk_count(quantizer) == COUNT(per_channel)) {
        folder = walk_add_item(walk, folder, ITEM_FOLDER, key);
        key = str("values");
        TRY(add_parts(walk, folder, quantizer, per_channel, COUNT(per_channel), err));
    }
    const Item *last = folder->last;
    TRY(add_tensor(walk, folder, key, pk_at(*r->args, ARG_STORAGE), *r->callee, *r->args, err));
    if (folder->last == last)
        return 0;
    ((Place *)folder->last->own)->node = node->id + 1;
    if (pk_is_kind(pk_at(quantizer, 1), PK_FLOAT) && pk_is_kind(pk_at(quantizer, 2), PK_INT))
        torch_note_quantizer(model, folder->last, pk_at(quantizer, 1)->real,
                             pk_at(quantizer, 2)->integer);
    return 0;
}

static bool is_scripted(const Pk *node)
{
    return pk_is_kind(node, PK_CALL) && node->callee->kind == PK_GLOBAL &&
           str_starts(node->callee->module, "__torch__") && pk_is_kind(node->state, PK_DICT);
}

static bool is_module(const Pk *node)
{
    return is_scripted(node) ||
           (pk_is_kind(node, PK_CALL) && pk_is_kind(node->state, PK_DICT) &&
            pk_get(node->state, "_parameters") && pk_get(node->state, "_modules"));
}

static int add_module(Walk *walk, Item *folder, Str prefix, Pk *module, Err *err);

/* Adds a dict's entries under dotted names, as state_dict() gives them. */
static int add_members(Walk *walk, Item *folder, Str prefix, Pk *mapping, const char *kind,
                       bool public_only, Err *err)
{
    PkVec pairs = pk_pairs(mapping);
    for (size_t i = 0; i < pairs.n; i += 2) {
        Buf name = {.arena = walk->pickle->arena};
        Item *item = NULL;
        Str key;
        TRY(walk_key(walk, pairs.at[i], i / 2, &key, err));
        TRY(pickle_spend(&walk->values, 1 + prefix.n / 256, err));
        if ((public_only && str_starts(key, "_")) || (kind && pairs.at[i + 1]->kind == PK_NONE))
            continue;
        buf_str(&name, prefix);
        buf_str(&name, key);
        if (is_module(pairs.at[i + 1])) {
            buf_byte(&name, '.');
            TRY(add_module(walk, folder, buf_view(&name), pairs.at[i + 1], err));
        } else {
            TRY(walk_slot(walk, folder, buf_view(&name),
                          (Slot){pk_entries(walk->pickle, mapping), i + 1}, &item, err));
        }
        if (item && kind && item->kind == ITEM_TENSOR)
            model_note(walk->model, item, "kind", str(kind));
    }
    return 0;
}

static int add_module(Walk *walk, Item *folder, Str prefix, Pk *module, Err *err)
{
    static const char *const members[][2] = {
        {"_parameters", "parameter"}, {"_buffers", "buffer"}, {"_modules", "parameter"}};
    int rc = walk_enter(walk, module, err);
    if (rc <= 0)
        return rc;
    for (size_t i = 0; !is_scripted(module) && i < COUNT(members); i++)
        TRY(add_members(walk, folder, prefix, pk_get(module->state, members[i][0]), members[i][1],
                        false, err));
    TRY(add_members(walk, folder, prefix, module->state, NULL, !is_scripted(module), err));
    walk_leave(walk, module);
    return 0;
}

static int add_own(Walk *walk, Item *folder, Str key, Pk *node, Err *err)
{
    Rebuild r;
    int rc;
    if (node->kind == PK_PERSID) {
        TRY(torch_storage_id(node) ? add_tensor(walk, folder, key, node, NULL, NULL, err) : 0);
        return 1;
    }
    if (is_module(node)) {
        if (node->marks & MARK_ON_PATH)
            return 1;
        Item *module = walk_add_item(walk, folder, ITEM_FOLDER, key);
        module->flags = ITEM_OBJECT;
        TRY(add_module(walk, module, str(""), node, err));
        return 1;
    }
    bool dense = torch_find_rebuild(node, &r);
    if (!dense && !(torch_find_call(node, &r) && composite_of(&r)))
        return embedded_add(walk, folder, key, node, err);
    if ((rc = walk_enter(walk, node, err)) <= 0)
        return rc < 0 ? rc : 1;
    rc = dense ? add_rebuilt(walk, folder, key, node, &r, err)
               : add_composite(walk, folder, key, &r, err);
    walk_leave(walk, node);
    return rc < 0 ? rc : 1;
}

static bool is_tensor(Walk *walk, Pk *node)
{
    return torch_find_rebuild(node, &(Rebuild){0});
}

static bool is_unused_storage(Walk *walk, Pk *node)
{
    const TorchStorage *storage = torch_storage_of(walk->context, node);
    return storage && storage->storage && !storage->storage->first;
}

Walk torch_walk(Model *model, Part *part, Pickle *pickle, TorchScope *scope)
{
    static const Dialect dialect = {.unwrap = torch_unwrap, .add = add_own};
    Walk walk = {.model = model,
                 .part = part,
                 .pickle = pickle,
                 .dialect = &dialect,
                 .context = scope,
                 .frozen = scope->big_endian};
    walk_start(&walk);
    return walk;
}

static void note_wrappers(const Walk *walk, Item *item)
{
    Pk *node = walk->pickle->nodes.at[((Place *)item->own)->node - 1], **parts;
    Wrapper wrapper = torch_wrapper(node, &parts);
    if ((wrapper == WRAPS_PARAMETER || wrapper == WRAPS_IN_STATE) && !item_note(item, "kind"))
        model_note(walk->model, item, "kind", str("parameter"));
    if (wrapper == WRAPS_IN_STATE)
        item->tensor->flags |= TENSOR_RIGID;
}

static void warn_of_meta_tensors(Model *model, const Pickle *pickle)
{
    size_t count = 0;
    Rebuild r;
    for (size_t i = 0; i < pickle->nodes.n; i++)
        count += torch_find_call(pickle->nodes.at[i], &r) &&
                 pk_names(*r.callee, "torch._utils._rebuild_meta_tensor_no_storage");
    if (count)
        model_warn(model, "%zu of its tensors %s saved from the meta device, with no data to show",
                   count, count == 1 ? "was" : "were");
}

int torch_load_pickle(Model *model, Part *part, Pickle *pickle, TorchScope *scope, Err *err)
{
    Walk walk = torch_walk(model, part, pickle, scope);
    TRY(walk_root(&walk, err));
    TRY(walk_strays(&walk, is_tensor, err));
    TRY(walk_strays(&walk, is_unused_storage, err));
    scope->root_mapping = walk.root_mapping;
    torch_note_optimizers(model);
    EACH_ITEM (item, model->root)
        if (item->kind == ITEM_TENSOR && item->part == part)
            note_wrappers(&walk, item);
    warn_of_meta_tensors(model, pickle);
    return walk_unshown(&walk, err);
}
