/* From a draft's items back to a pickle's graph. What the draft leaves alone is not touched. */
#include "core/pickle/tree.h"

#include "core/base/text.h"

#include <assert.h>
#include <stdlib.h>

static Pk *node_with(const Edit *e, uint32_t id)
{
    return id ? e->pickle->nodes.at[id - 1] : NULL;
}

static const Place *place_of(const Item *item)
{
    return item->own;
}

Blob *edit_bytes(const Edit *e, const Tensor *tensor)
{
    return e->draft ? draft_bytes(e->draft, tensor) : tensor->bytes;
}

static int set_array(Edit *e, Pk *node, const Pk *like, const Tensor *tensor, Err *err)
{
    DType dtype =
        tensor->dtype == DT_BFLOAT16 && e->dialect->bfloat16_as_uint16 ? DT_UINT16 : tensor->dtype;
    if (!dtypes[dtype].numpy)
        return REFUSE(err, "a NumPy array cannot hold %s", dtype_name(dtype));
    numpy_set_array(e->pickle, node, like, dtype, tensor->shape, edit_bytes(e, tensor));
    return 0;
}

int edit_new_array(Edit *e, const Tensor *tensor, Pk **out, Err *err)
{
    for (size_t i = 0; !e->sought_array_like && !e->array_like && i < e->pickle->nodes.n; i++)
        if (numpy_is_plain_array(e->pickle->nodes.at[i]))
            e->array_like = e->pickle->nodes.at[i];
    e->sought_array_like = true;
    *out = pk_new(e->pickle, PK_CALL);
    return set_array(e, *out, e->array_like, tensor, err);
}

static int update_tensor(Edit *e, Pk *outer, const Tensor *tensor, Err *err)
{
    NumpyArray array;
    Pk *node = *dialect_unwrap(e->dialect, &outer);
    Blob *stored = draft_storage(e->draft, tensor->storage);
    bool replaced = tensor_base(tensor) != tensor;
    if (replaced && tensor->dtype != tensor_base(tensor)->dtype && e->dialect->retype)
        e->dialect->retype(e, outer, tensor->dtype);
    if (node->marks & MARK_EDITED)
        return 0;
    node->marks |= MARK_EDITED;
    if (!numpy_array(node, &array))
        return replaced && e->dialect->update ? e->dialect->update(e, node, tensor, err) : 0;
    if (replaced)
        return set_array(e, node, node, tensor, err);
    if (stored != tensor->storage->blob)
        numpy_set_bytes(e->pickle, node, stored);
    return 0;
}

static int tensor_node(Edit *e, const Item *item, Pk **out, Err *err)
{
    const Tensor *base = e->draft ? tensor_base(item->tensor) : NULL;
    const Item *holder = item->origin && item->origin->tensor == base ? item->origin
                         : base                                       ? base->item
                                                                      : NULL;
    if (e->draft && holder && holder->part == e->part) {
        *out = node_with(e, place_of(holder)->node);
        return update_tensor(e, *out, item->tensor, err);
    }
    if ((*out = map_get_by_address(&e->made, item->tensor)))
        return 0;
    TRY(e->dialect->create(e, item, out, err));
    map_put_by_address(e->pickle->arena, &e->made, item->tensor, *out);
    return 0;
}

Pk *edit_key(Pickle *pickle, const Item *item, const Pk *like)
{
    Str key = item->key;
    Pk *odd;
    if (item->odd_key && pickle_from_value(pickle, item->odd_key, NULL, &odd, &(Err){0}) == 0)
        return odd;
    if ((item->flags & ITEM_NUMBERED) && key_is_number(key))
        return pk_int(pickle, strtoll(arena_str(pickle->arena, key).at, NULL, 10));
    return pk_string(pickle, pk_is_kind(like, PK_STR8) || !utf8_valid(key) ? PK_STR8 : PK_STR, key);
}

static int value_node(Edit *e, const Item *item, Pk **out, Err *err)
{
    *out = item->origin ? node_with(e, place_of(item->origin)->node) : NULL;
    if (item->origin && item->field == item->origin->field)
        return 0;
    Pk **slot = *out ? dialect_unwrap(e->dialect, out) : out;
    return pickle_from_value(e->pickle, &item->field->value, *slot, slot, err);
}

static int apply_folder(Edit *e, const Item *folder, Pk *mapping, Err *err);

static int node_for(Edit *e, const Item *item, Pk **out, Err *err)
{
    if (item->kind == ITEM_TENSOR)
        return tensor_node(e, item, out, err);
    if (item->kind == ITEM_VALUE)
        return value_node(e, item, out, err);
    const Place *place = item->origin ? place_of(item->origin) : NULL;
    *out = place ? node_with(e, place->node)
                 : pk_new(e->pickle, !(item->flags & ITEM_LIST) ? PK_DICT
                                     : item->flags & ITEM_TUPLE ? PK_TUPLE
                                                                : PK_LIST);
    return apply_folder(e, item, place ? node_with(e, place->mapping) : *out, err);
}

static int keep_in_place(Edit *e, const Item *item, Pk *node, Err *err)
{
    const Place *place = place_of(item->origin);
    Pk *container = node_with(e, place->container);
    if (pk_is_kind(container, PK_DICT) && !str_eq(item->key, item->origin->key))
        container->items.at[place->position - 1] =
            edit_key(e->pickle, item, container->items.at[place->position - 1]);
    if (node == node_with(e, place->node))
        return 0;
    if (container && container->kind != PK_DICT && container->kind != PK_LIST &&
        item->kind == ITEM_TENSOR)
        return REFUSE(err, "'%.*s' is in a tuple or an object, and cannot become another tensor",
                      STR_ARG(item->key));
    if (container)
        container->items.at[place->position] = node;
    else if (node_with(e, place->node) == e->pickle->root)
        e->pickle->root = node;
    return 0;
}

static int apply_folder(Edit *e, const Item *folder, Pk *mapping, Err *err)
{
    EACH_CHILD (item, folder) {
        Pk *node;
        if (e->draft && item->part != e->part)
            continue;
        TRY(node_for(e, item, &node, err));
        if (item->origin && item->origin->parent == folder->origin) {
            TRY(keep_in_place(e, item, node, err));
        } else if (mapping && (mapping->kind == PK_LIST || mapping->kind == PK_TUPLE)) {
            PUSH(e->pickle->arena, &mapping->items, node);
        } else if (mapping) {
            Pk *entries = pk_entries(e->pickle, mapping);
            Pk *like = entries->items.n && e->draft ? entries->items.at[0] : NULL;
            pk_put(e->pickle, entries, edit_key(e->pickle, item, like), node);
        }
    }
    return 0;
}

static bool are_alike(const Item *a, const Item *b)
{
    if (!a || !b)
        return a == b;
    return a->kind == b->kind && a->parent == b->parent && str_eq(a->key, b->key) &&
           (a->kind == ITEM_FOLDER ||
            (a->kind == ITEM_TENSOR ? a->tensor == b->tensor
                                    : value_eq(&a->field->value, &b->field->value)));
}

/* An EasyDict, say, stores each key as an item and again as an attribute. */
static int check_twins(const Edit *e, const Item *folder, Err *err)
{
    Map first_named = {0};
    EACH_CHILD (item, folder) {
        void **first = map_slot(e->pickle->arena, &first_named, item->key);
        const Item *twin = *first;
        *first = item;
        if (twin && are_alike(twin, item) &&
            place_of(twin)->container != place_of(item)->container &&
            !are_alike(draft_kept(e->draft, twin), draft_kept(e->draft, item)))
            return REFUSE(err,
                          "'%s' is stored as an item and again as the attribute '%s', and one "
                          "cannot change without the other",
                          twin->name, item->name);
    }
    return 0;
}

int edit_apply(Edit *e, Err *err)
{
    const Draft *draft = e->draft;
    PkVec thinned = {0};
    for (const Item *old = draft->model->root; old; old = item_after(old, draft->model->root))
        if ((old->flags & ITEM_OBJECT) && (old->flags & ITEM_OPEN) &&
            old->part == (old->parent ? e->part : NULL))
            TRY(check_twins(e, old, err));
    TRY(apply_folder(e, draft->root, node_with(e, e->root_mapping), err));
    for (size_t i = 1; i < draft->model->items.n; i++) {
        const Item *old = draft->model->items.at[i];
        if (old->part != e->part || !(old->flags & (ITEM_FREE | ITEM_REMOVABLE)) ||
            draft->copies[i]->parent == draft->copies[old->parent->index])
            continue;
        Pk *container = node_with(e, place_of(old)->container);
        assert(container);
        container->items.at[place_of(old)->position - (container->kind == PK_DICT)] = NULL;
        if (!(container->marks & MARK_EDITED))
            PUSH(e->pickle->arena, &thinned, container);
        container->marks |= MARK_EDITED;
    }
    for (size_t i = 0; i < thinned.n; i++)
        pk_compact(thinned.at[i]);
    return 0;
}

int edit_build(Edit *e, const Item *root, Err *err)
{
    return node_for(e, root->flags & ITEM_LONE ? root->first : root, &e->pickle->root, err);
}
