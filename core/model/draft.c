#include "core/model/draft.h"

#include "core/model/strides.h"

#include <stdlib.h>

Draft *draft_new(Arena *arena, const Model *model)
{
    Draft *draft = NEW(arena, Draft);
    *draft = (Draft){.arena = arena, .model = model};
    draft->edit_of = NEW_ARRAY(arena, StorageEdit *, model->storages.n);
    draft->touched = NEW_ARRAY(arena, bool, model->parts.n);
    return draft;
}

/* The first part describes the whole, so it is touched along with any other. */
static void touch(Draft *draft, const Part *part)
{
    draft->reshaped = draft->touched[0] = true;
    for (size_t i = 0; !part && i < draft->model->parts.n; i++)
        draft->touched[i] = true;
    if (part)
        draft->touched[part->index] = true;
}

static void add_patches(Draft *draft, const Storage *storage, const Patches *patches,
                        uint64_t shift)
{
    StorageEdit **edit = &draft->edit_of[storage->index];
    if (!*edit) {
        *edit = NEW(draft->arena, StorageEdit);
        (*edit)->storage = storage;
        PUSH(draft->arena, &draft->edits, *edit);
    }
    for (size_t i = 0; i < patches->n; i++)
        PUSH(draft->arena, &(*edit)->patches,
             (Patch){patches->at[i].off + shift, patches->at[i].bytes});
}

int draft_write(Draft *draft, const Tensor *tensor, Blob *bytes, const Ranges *written, Err *err)
{
    Patches patches = {0};
    Blob *old =
        blob_slice(draft->arena, (Span){tensor->storage->blob, tensor->offset, tensor->extent});
    if (tensor_why_read_only(tensor)) {
        int same = blob_equal(blob_whole(bytes), blob_whole(tensor->bytes), err);
        return same ? MIN(same, 0) : REFUSE(err, "%s", tensor_why_read_only(tensor));
    }
    TRY(storage_check_copies(tensor->storage, err));
    if (!tensor_is_plain(tensor)) {
        TRY(tensor_scatter(draft->arena, tensor, bytes, &bytes, err));
        written = NULL;
    }
    for (size_t i = 0; i < (written ? written->n : 1); i++) {
        Range range = written ? written->at[i] : (Range){0, bytes->size};
        TRY(patches_between(draft->arena, old, bytes, range, &patches, err));
    }
    for (const Storage *copy = tensor->storage; copy && patches.n; copy = copy->next_copy)
        add_patches(draft, copy, &patches, tensor->offset);
    return 0;
}

Item *draft_item(Draft *draft, const Item *item)
{
    const Model *model = draft->model;
    if (!draft->root) {
        draft->copies = NEW_ARRAY(draft->arena, Item *, model->items.n);
        for (size_t i = 0; i < model->items.n; i++) {
            const Item *old = model->items.at[i];
            Item *copy = draft->copies[i] = arena_copy(draft->arena, old, sizeof *old);
            copy->origin = old;
            copy->first = copy->last = NULL;
            if (old->parent)
                item_attach(copy, draft->copies[old->parent->index]);
        }
        draft->root = draft->copies[0];
    }
    return draft->copies[item->index];
}

Tensor *draft_tensor(Draft *draft, const Tensor *old, DType dtype, Shape shape, Blob *bytes)
{
    Tensor *tensor = NEW(draft->arena, Tensor);
    *tensor = (Tensor){.dtype = dtype,
                       .shape = shape_copy(draft->arena, shape),
                       .extent = bytes->size,
                       .bytes = bytes,
                       .origin = old};
    tensor->storage = NEW(draft->arena, Storage);
    *tensor->storage = (Storage){.blob = bytes, .first = tensor};
    if (old) {
        if (!draft->replacements)
            draft->replacements = NEW_ARRAY(draft->arena, Tensor *, draft->model->tensors.n);
        draft->replacements[old->index] = tensor;
        tensor->flags = old->flags & TENSOR_ARRAY;
        touch(draft, old->storage->part);
    }
    return tensor;
}

static void set_key(Item *item, Str key, KeyType was)
{
    bool integer =
        was == KEY_UNKNOWN ? item->parent->flags & ITEM_INTEGER_KEYS : was == KEY_INTEGER;
    item->key = key;
    item->odd_key = NULL;
    item->flags &= ~ITEM_NUMBERED;
    item->flags |= integer && key_is_number(key) ? ITEM_NUMBERED : 0;
}

Item *draft_add(Draft *draft, Item *folder, ItemKind kind, Str key)
{
    const Model *model = draft->model;
    Item *item = NEW(draft->arena, Item);
    *item = (Item){.kind = kind, .flags = ITEM_FREE};
    item->part = folder->parent ? folder->part : model->parts.at[model->parts.n - 1];
    item_attach(item, folder);
    set_key(item, key, KEY_UNKNOWN);
    touch(draft, item->part);
    return item;
}

void draft_move(Draft *draft, Item *item, Item *folder, Str key, KeyType was)
{
    if (item->parent != folder) {
        item_detach(item);
        item_attach(item, folder);
        was = was == KEY_TEXT ? KEY_UNKNOWN : was;
    }
    set_key(item, key, was);
    touch(draft, item->part);
}

void draft_remove(Draft *draft, Item *item)
{
    if (item->flags & ITEM_REMOVABLE)
        map_put_by_address(draft->arena, &draft->shortened, item->origin->parent, draft);
    item_detach(item);
    touch(draft, item->part);
}

void draft_set_tensor(Draft *draft, Item *item, Tensor *tensor)
{
    /* A new name for a tensor joins it in its shard. */
    if (!item->origin && !item->parent->parent && tensor_base(tensor))
        item->part = tensor_base(tensor)->storage->part;
    item->tensor = tensor;
    touch(draft, item->part);
}

void draft_set_value(Draft *draft, Item *item, Value value)
{
    if (item->field && value_eq(&item->field->value, &value))
        return;
    item->field = NEW(draft->arena, Field);
    *item->field = (Field){.name = item->key, .value = value};
    touch(draft, item->part);
}

void draft_set_field(Draft *draft, const Field *field, Value value)
{
    if (value_eq(&field->value, &value) || field->role == ROLE_ENDS)
        return;
    PUSH(draft->arena, &draft->fields, (FieldEdit){field, value});
    touch(draft, draft->model->parts.at[0]);
}

void draft_set_surgeries(Draft *draft, Surgery *surgeries)
{
    draft->surgeries = surgeries;
    for (size_t i = 0; i < draft->model->programs.n; i++)
        if (surgery_changes(&surgeries[i]))
            touch(draft, draft->model->parts.at[0]);
}

static void renumber(Draft *draft, const Item *list)
{
    long long removed = 0;
    EACH_CHILD (old, list) {
        Item *item = draft->copies[old->index];
        if (!item->parent)
            removed++;
        else if (removed)
            item->key =
                str(arena_printf(draft->arena, "%lld", strtoll(old->name, NULL, 10) - removed));
    }
}

int draft_finish(Draft *draft, Err *err)
{
    for (size_t i = 0; draft->shortened.n && i < draft->model->items.n; i++)
        if (map_get_by_address(&draft->shortened, draft->model->items.at[i]))
            renumber(draft, draft->model->items.at[i]);
    for (size_t i = 0; i < draft->edits.n; i++) {
        StorageEdit *edit = draft->edits.at[i];
        TRY(blob_patched(draft->arena, edit->storage->blob, &edit->patches, &edit->content, err));
    }
    if (!draft->replacements)
        return 0;
    Item *root = draft_item(draft, draft->model->root);
    EACH_ITEM (item, root)
        if (item->kind == ITEM_TENSOR && item->tensor->storage->part &&
            draft->replacements[item->tensor->index])
            draft_set_tensor(draft, item, draft->replacements[item->tensor->index]);
    return 0;
}

static void follow_items(const Draft *draft, Surgery *s)
{
    for (size_t i = 0; i < s->program->vars.n; i++) {
        const Item *item = s->program->vars.at[i]->item,
                   *kept = item ? draft_kept(draft, item) : NULL;
        s->var_goes[i] |= item && !kept;
        if (kept && !str_eq(kept->key, item->key))
            s->new_names[i] = kept->key;
    }
    for (size_t i = 0; i < s->program->ops.n; i++) {
        const Op *op = s->program->ops.at[i];
        s->op_goes[i] |= op->role == OP_DECLARES && var_goes(s, op_first_result(op));
    }
}

void draft_finish_programs(Draft *draft)
{
    const Model *model = draft->model;
    if (!draft->surgeries)
        draft->surgeries = surgeries_new(draft->arena, model->programs.at, model->programs.n);
    for (size_t i = 0; draft->root && i < model->programs.n; i++)
        follow_items(draft, &draft->surgeries[i]);
}

bool draft_is_empty(const Draft *draft)
{
    return !draft->reshaped && draft->edits.n == 0;
}

Blob *draft_storage(const Draft *draft, const Storage *storage)
{
    const StorageEdit *edit = storage->part ? draft->edit_of[storage->index] : NULL;
    return edit ? edit->content : storage->blob;
}

Blob *draft_bytes(const Draft *draft, const Tensor *tensor)
{
    Blob *storage = draft_storage(draft, tensor->storage);
    return storage == tensor->storage->blob ? tensor->bytes
                                            : tensor_over(draft->arena, tensor, storage);
}

Item *draft_kept(const Draft *draft, const Item *item)
{
    const Item *top = draft->copies[item->index];
    while (top->parent)
        top = top->parent;
    return top == draft->root ? draft->copies[item->index] : NULL;
}
