#include "core/format/embedded.h"

#include "core/format/format.h"
#include "core/pickle/bytes.h"

/* No format fits a tensor in fewer bytes. */
enum { SMALLEST = 64 };

static int adopt_tensor(Walk *walk, const Tensor *from, Tensor **out, Err *err)
{
    if (*out)
        return 0;
    TRY(model_add_plain(walk->model, walk->part, from->dtype, from->shape, from->bytes, out, err));
    (*out)->flags |= TENSOR_INNER | TENSOR_RIGID | TENSOR_UNTIED;
    return 0;
}

/* The items belong to no part, so that a rewrite of the pickle passes them by. */
static int adopt(Walk *walk, Item *into, const Item *folder, Tensor **adopted, Err *err)
{
    into->flags = folder->flags & (ITEM_LIST | ITEM_TUPLE | ITEM_OBJECT);
    EACH_CHILD (from, folder) {
        if ((from->flags & ITEM_STRINGS) && !from->first)
            continue;
        Item *item = walk_add_item(walk, into, from->kind, from->key);
        item->part = NULL;
        item->notes = from->notes;
        if (from->kind == ITEM_TENSOR) {
            TRY(adopt_tensor(walk, from->tensor, &adopted[from->tensor->index], err));
            item->tensor = adopted[from->tensor->index];
        } else if (from->kind == ITEM_VALUE) {
            item->field = from->field;
            item->field->writable = false;
        } else {
            TRY(adopt(walk, item, from, adopted, err));
        }
    }
    return 0;
}

int embedded_add(Walk *walk, Item *folder, Str key, Pk *node, Err *err)
{
    Model *model = walk->model, *inner;
    Pk *payload = pk_payload(node);
    Str head;
    uint64_t size;
    if (!payload || payload->data.len < SMALLEST || model->inner)
        return 0;
    TRY(pickle_spend(&walk->values, node->shared ? payload->data.len / 64 : 0, err));
    TRY(payload_head(walk->pickle->arena, payload, PROBE_HEAD, &head, err));
    if (!format_of_head(walk->pickle->arena, model, head))
        return 0;
    TRY(payload_size(payload, &size, err));
    Arena *arena = arena_child(&model->arena);
    int rc = format_load_blob(arena, model, payload_bytes(arena, payload, size), &inner, err);
    if (rc < 0 || !inner->tensors.n) {
        arena_free(arena);
        return rc == -EBADMSG || rc == -ENOEXEC || rc == -EFBIG ? 0 : rc;
    }
    payload->marks |= MARK_SEEN;
    Item *top = walk_add_item(walk, folder, ITEM_FOLDER, key);
    TRY(adopt(walk, top, inner->root, NEW_ARRAY(arena, Tensor *, inner->tensors.n), err));
    top->flags = ITEM_OBJECT;
    for (size_t i = 0; i < inner->warnings.n; i++)
        model_warn(model, "in '%.*s': %s", STR_ARG(key), inner->warnings.at[i]);
    return 1;
}
