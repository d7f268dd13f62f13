/* From a pickle's graph to a model's items. */
#include "core/pickle/tree.h"

void walk_start(Walk *walk)
{
    enum { ALWAYS_ALLOWED = 100000, TIMES_OVER = 4 };
    uint64_t size = walk->pickle->nodes.n;
    for (size_t i = 0; i < walk->pickle->nodes.n; i++) {
        const Pk *node = walk->pickle->nodes.at[i];
        size += node->kind >= PK_TUPLE && node->kind < PK_CALL ? node->items.n : 0;
        size += node->kind >= PK_STR && node->kind <= PK_BYTEARRAY && node->shared
                    ? MIN(node->data.len, (uint64_t)LARGEST_VALUE) / 64
                    : 0;
    }
    walk->values =
        (ValueReader){.pickle = walk->pickle,
                      .arena = &walk->model->arena,
                      .budget = ALWAYS_ALLOWED + TIMES_OVER * size,
                      .holder = NEW_ARRAY(walk->pickle->arena, const Pk *, walk->pickle->nodes.n)};
    walk->tensor_of = NEW_ARRAY(walk->pickle->arena, Tensor *, walk->pickle->nodes.n);
}

Pk **dialect_unwrap(const Dialect *dialect, Pk **slot)
{
    Pk **inner;
    for (int i = 0; i < MOST_NESTING && dialect->unwrap && (inner = dialect->unwrap(*slot)); i++)
        slot = inner;
    return slot;
}

Item *walk_add_item(Walk *walk, Item *folder, ItemKind kind, Str key)
{
    Item *item =
        model_add_item(walk->model, walk->part, folder, kind, arena_str(&walk->model->arena, key));
    item->own = NEW(&walk->model->arena, Place);
    return item;
}

int walk_enter(Walk *walk, Pk *node, Err *err)
{
    if (node->marks & MARK_ON_PATH)
        return 0;
    if (++walk->depth > MOST_NESTING)
        return FAIL(err, EFBIG, "its values nest deeper than the limit of %d", MOST_NESTING);
    node->marks |= MARK_ON_PATH | (node->marks & MARK_SEEN ? MARK_SEEN_TWICE : MARK_SEEN);
    return 1;
}

void walk_leave(Walk *walk, Pk *node)
{
    walk->depth--;
    node->marks &= ~MARK_ON_PATH;
}

/* A key that is no string is spelled as its value is, or failing that by its position. */
int walk_key(Walk *walk, Pk *key, size_t index, Str *out, Err *err)
{
    Buf text = {.arena = walk->pickle->arena};
    Value value;
    if (pk_is_string(key)) {
        TRY(pickle_spend(&walk->values, key->shared ? key->data.len / 64 : 0, err));
        return pk_load(walk->pickle, key, out, err);
    }
    int plain = pickle_to_value(&walk->values, key, &value, err);
    TRY(plain);
    if (plain && value.type == VALUE_TEXT)
        buf_str(&text, value.text);
    else if (plain)
        value_print_inline(&text, &value);
    else
        buf_printf(&text, "%zu", index);
    *out = buf_view(&text);
    return 0;
}

static int add_array(Walk *walk, Item *folder, Str key, Pk *node, const NumpyArray *array, Err *err)
{
    Tensor **tensor = &walk->tensor_of[node->id];
    node->marks |= MARK_SEEN;
    if (!*tensor) {
        Blob *bytes;
        TRY(numpy_bytes(&walk->model->arena, array, &bytes, err));
        Tensor spec = {.dtype = array->layout.dtype,
                       .shape = layout_shape(&array->layout),
                       .strides = array->strides};
        spec.flags = TENSOR_ARRAY | (array->swapped ? TENSOR_SWAPPED : 0) |
                     (walk->frozen ? TENSOR_RIGID : 0);
        if (spec.dtype == DT_UINT16 && walk->dialect->bfloat16_as_uint16)
            spec.dtype = DT_BFLOAT16;
        spec.storage = model_add_storage(walk->model, walk->part, bytes);
        spec.storage->rewrite_only = array->shared;
        TRY(model_add_tensor(walk->model, &spec, tensor, err));
    }
    walk_add_item(walk, folder, ITEM_TENSOR, key)->tensor = *tensor;
    return 0;
}

/* A key that cannot be made again, such as an object, is kept only as the text that shows it. */
static int note_key(Walk *walk, Item *item, Pk *key, Err *err)
{
    item->flags |= key->kind == PK_INT ? ITEM_NUMBERED : 0;
    if (key->kind == PK_INT || pk_is_string(key))
        return 0;
    Value *value = NEW(&walk->model->arena, Value);
    int plain = pickle_to_value(&walk->values, key, value, err);
    if (plain <= 0 || !walk->values.writable)
        *value = value_str(VALUE_TEXT, item->key);
    item->odd_key = value;
    return MIN(plain, 0);
}

static int add_items(Walk *walk, Item *folder, Pk *container, bool free, Err *err)
{
    size_t step = container->kind == PK_DICT ? 2 : 1;
    for (size_t i = 0; i < container->items.n; i += step) {
        Item *item;
        Str key;
        if (step == 2)
            TRY(walk_key(walk, container->items.at[i], i / 2, &key, err));
        else
            key = str(arena_printf(walk->pickle->arena, "%zu", i));
        TRY(walk_slot(walk, folder, key, (Slot){container, i + step - 1}, &item, err));
        if (item && free && step == 2 && !walk->frozen)
            item->flags |= ITEM_FREE;
        if (item && step == 2)
            TRY(note_key(walk, item, container->items.at[i], err));
    }
    return 0;
}

/* Walks a container that belongs to an object, and so has no slot of its own. */
static int add_member(Walk *walk, Item *folder, Pk *container, bool free, Err *err)
{
    int rc = walk_enter(walk, container, err);
    if (rc <= 0)
        return rc;
    TRY(add_items(walk, folder, container, free, err));
    walk_leave(walk, container);
    return 0;
}

int walk_entries(Walk *walk, Item *folder, Pk *dict, Err *err)
{
    return add_member(walk, folder, dict, false, err);
}

static int add_part(Walk *walk, Item *folder, const char *key, Pk *node, Err *err)
{
    Item *item;
    TRY(walk_slot(walk, folder, str(key), (Slot){PK_TUPLE_OF(walk->pickle, node), 0}, &item, err));
    /* The tuple is not in the pickle, so nothing can be put in its place. */
    if (item) {
        ((Place *)item->own)->container = 0;
        if (item->kind == ITEM_VALUE)
            item->field->writable = false;
    }
    return 0;
}

static int fill_object(Walk *walk, Item *folder, Pk *node, Err *err)
{
    Value ignored;
    bool ordered = pk_calls(node, "collections.OrderedDict");
    bool mapping =
        ordered || pk_calls(node, "collections.defaultdict") || pk_is_kind(node->contents, PK_DICT);
    ((Place *)folder->own)->mapping = mapping ? node->id + 1 : 0;
    if (node->contents)
        TRY(add_member(walk, folder, node->contents, true, err));
    /* An OrderedDict's state is bookkeeping, such as a state_dict's _metadata. */
    if (node->state && !ordered)
        TRY(node->state->kind == PK_DICT ? add_member(walk, folder, node->state, false, err)
                                         : add_part(walk, folder, "state", node->state, err));
    int plain = pickle_to_value(&walk->values, node->args, &ignored, err);
    return plain ? MIN(plain, 0) : add_part(walk, folder, "args", node->args, err);
}

static int add_folder(Walk *walk, Item *parent, Str key, Pk *node, Err *err)
{
    int rc = walk_enter(walk, node, err);
    if (rc <= 0)
        return rc;
    Item *folder = walk_add_item(walk, parent, ITEM_FOLDER, key);
    Place *place = folder->own;
    place->mapping = node->kind == PK_DICT ? node->id + 1 : 0;
    TRY(node->kind == PK_CALL ? fill_object(walk, folder, node, err)
                              : add_items(walk, folder, node, true, err));
    folder->flags |= node->kind == PK_LIST    ? ITEM_LIST
                     : node->kind == PK_TUPLE ? ITEM_LIST | ITEM_TUPLE
                     : node->kind == PK_DICT  ? 0
                                              : ITEM_OBJECT;
    if (place->mapping && !walk->frozen)
        folder->flags |= ITEM_OPEN | ITEM_NESTS;
    walk_leave(walk, node);
    return 0;
}

static int add_node(Walk *walk, Item *folder, Str key, Pk *node, Err *err)
{
    NumpyArray array;
    Value value;
    int rc = walk->dialect->add ? walk->dialect->add(walk, folder, key, node, err) : 0;
    if (rc != 0)
        return MIN(rc, 0);
    if (numpy_array(node, &array))
        return add_array(walk, folder, key, node, &array, err);
    walk->values.value = node;
    rc = pickle_to_value(&walk->values, node, &value, err);
    walk->values.value = NULL;
    if (rc <= 0)
        return rc < 0 ? rc : add_folder(walk, folder, key, node, err);
    Item *item = walk_add_item(walk, folder, ITEM_VALUE, key);
    item->field = NEW(&walk->model->arena, Field);
    *item->field = (Field){
        .name = item->key, .value = value, .writable = walk->values.writable && !walk->frozen};
    return 0;
}

int walk_slot(Walk *walk, Item *folder, Str key, Slot slot, Item **out, Err *err)
{
    Pk *node = slot.container ? slot.container->items.at[slot.position] : walk->pickle->root;
    const Item *last = folder->last;
    *out = NULL;
    TRY(pickle_spend(&walk->values, 1, err));
    if (walk->model->item_count > MOST_ITEMS)
        return FAIL(err, EFBIG, "it has more than the limit of %d tensors and values", MOST_ITEMS);
    Pk *inner = *dialect_unwrap(walk->dialect, &node);
    bool frozen = walk->frozen;
    /* What alters an object later could undo an edit to it. */
    walk->frozen |= inner->altered;
    int rc = add_node(walk, folder, key, inner, err);
    walk->frozen = frozen;
    if (rc == -EBADMSG && folder->last == last)
        err_prefix(err, "'%.*s'", STR_ARG(key));
    TRY(model_tolerate(walk->model, rc, err));
    if (folder->last == last)
        return 0;
    *out = folder->last;
    Place *place = (*out)->own;
    place->node = node->id + 1;
    place->container = slot.container ? slot.container->id + 1 : 0;
    place->position = (uint32_t)slot.position;
    return 0;
}

/* A change to a dict that two paths lead to would show under both, so its names are fixed. A list
 * can lose items unless it is shared too, or belongs to a tuple or an object, whose code may count
 * on its length. */
static void set_freedoms(const Walk *walk, Item *top)
{
    Pk **nodes = walk->pickle->nodes.at;
    for (Item *item = top; item; item = item_after(item, top)) {
        const Place *place = item->own;
        const Pk *container = place->container ? nodes[place->container - 1] : NULL;
        if (container && (container->marks & MARK_SEEN_TWICE))
            item->flags &= ~ITEM_FREE;
        else if (container && container->kind == PK_LIST && !walk->frozen &&
                 (item->parent->flags & ITEM_LIST) &&
                 (item->parent == top || (item->parent->flags & (ITEM_FREE | ITEM_REMOVABLE))))
            item->flags |= ITEM_REMOVABLE;
        if (place->mapping && (nodes[place->mapping - 1]->marks & MARK_SEEN_TWICE))
            item->flags &= ~(ITEM_OPEN | ITEM_NESTS);
    }
}

int walk_root(Walk *walk, Err *err)
{
    Item *root = walk->model->root, *top;
    TRY(walk_slot(walk, root, str("tensor"), (Slot){0}, &top, err));
    if (!top)
        return 0;
    set_freedoms(walk, top);
    if (top->kind == ITEM_VALUE)
        top->key = str("value");
    if (top->kind != ITEM_FOLDER || (top->flags & ITEM_PARTS)) {
        root->flags |= ITEM_LONE;
        return 0;
    }
    item_detach(top);
    root->flags = top->flags;
    walk->root_mapping = ((Place *)top->own)->mapping;
    for (Item *child; (child = top->first);) {
        item_detach(child);
        item_attach(child, root);
    }
    return 0;
}

int walk_strays(Walk *walk, bool (*is_tensor)(Walk *walk, Pk *node), Err *err)
{
    NumpyArray array;
    for (size_t i = 0, n = walk->pickle->nodes.n; i < n; i++) {
        Pk *node = walk->pickle->nodes.at[i];
        if (node->kind >= PK_PERSID && !(node->marks & MARK_SEEN) &&
            ((is_tensor && is_tensor(walk, node)) || numpy_array(node, &array)))
            TRY(add_part(walk, walk->model->root,
                         arena_printf(walk->pickle->arena, "unnamed.%zu", walk->strays++), node,
                         err));
    }
    return 0;
}
