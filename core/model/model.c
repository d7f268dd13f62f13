#include "core/model/model.h"

#include "core/base/path.h"
#include "core/base/text.h"
#include "core/model/strides.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

Part *model_add_part(Model *model, const Format *format, Source *source)
{
    Part *part = NEW(&model->arena, Part);
    *part = (Part){.format = format, .source = source, .index = model->parts.n};
    PUSH(&model->arena, &model->parts, part);
    return part;
}

Storage *model_add_storage(Model *model, Part *part, Blob *blob)
{
    Storage *storage = NEW(&model->arena, Storage);
    *storage = (Storage){.blob = blob, .part = part, .index = (uint32_t)model->storages.n};
    PUSH(&model->arena, &model->storages, storage);
    return storage;
}

Storage *model_add_copy(Model *model, Storage *original, Blob *blob)
{
    Storage *copy = model_add_storage(model, original->part, blob);
    copy->next_copy = original->next_copy;
    return original->next_copy = copy;
}

/* The slot of `ties` for tensors with the storage and layout of `t`. */
static void **tie_slot(Model *model, const Tensor *t)
{
    Buf key = {.arena = &model->arena};
    uint64_t head[] = {t->storage->index, t->offset,
                       t->dtype | (uint64_t)(t->flags & ~TENSOR_RIGID) << 8, t->shape.rank};
    buf_add(&key, head, sizeof head);
    buf_add(&key, t->shape.dim, t->shape.rank * sizeof(int64_t));
    buf_add(&key, t->strides, t->strides ? t->shape.rank * sizeof(int64_t) : 0);
    return map_slot(&model->arena, &model->ties, buf_view(&key));
}

int model_add_tensor(Model *model, const Tensor *spec, Tensor **out, Err *err)
{
    Tensor *tensor = arena_copy(&model->arena, spec, sizeof *spec);
    Storage *storage = tensor->storage;
    TRY(tensor_attach(&model->arena, tensor, err));
    if (storage->first) {
        *tie_slot(model, storage->first) = storage->first;
        void **slot = tie_slot(model, tensor);
        if ((*out = *slot))
            return 0;
        *slot = tensor;
        storage->shared = true;
    } else {
        storage->first = tensor;
    }
    tensor->index = (uint32_t)model->tensors.n;
    PUSH(&model->arena, &model->tensors, tensor);
    *out = tensor;
    return 0;
}

int model_add_plain(Model *model, Part *part, DType dtype, Shape shape, Blob *bytes, Tensor **out,
                    Err *err)
{
    Tensor spec = {
        .dtype = dtype, .shape = shape, .storage = model_add_storage(model, part, bytes)};
    return model_add_tensor(model, &spec, out, err);
}

Item *model_add_item(Model *model, Part *part, Item *folder, ItemKind kind, Str key)
{
    Item *item = NEW(&model->arena, Item);
    *item = (Item){.key = key, .kind = kind, .part = part};
    model->item_count++;
    if (folder)
        item_attach(item, folder);
    return item;
}

Item *model_add_value(Model *model, Part *part, Item *folder, Str key, Value value)
{
    Item *item = model_add_item(model, part, folder, ITEM_VALUE, key);
    item->field = NEW(&model->arena, Field);
    *item->field = (Field){.name = key, .value = value};
    return item;
}

void model_note(Model *model, Item *item, const char *name, Str text)
{
    Note **end = &item->notes;
    while (*end && strcmp((*end)->name, name) != 0)
        end = &(*end)->next;
    if (!*end)
        *end = NEW(&model->arena, Note);
    (*end)->name = name;
    (*end)->text = text;
}

void model_warn(Model *model, const char *format, ...)
{
    Err text;
    va_list args;
    va_start(args, format);
    vsnprintf(text.msg, sizeof text.msg, format, args);
    va_end(args);
    PUSH(&model->arena, &model->warnings, arena_str(&model->arena, str(text.msg)).at);
}

enum { MOST_NAMED = 20 };

void model_add_unshown(Model *model, const Item *item, Span bytes, const char *format, ...)
{
    Err text;
    va_list args;
    va_start(args, format);
    vsnprintf(text.msg, sizeof text.msg, format, args);
    va_end(args);
    PUSH(&model->arena, &model->unshown, (Unshown){item, bytes});
    if (model->unshown.n <= MOST_NAMED)
        model_warn(model, "not shown as tensors: %s", text.msg);
}

void item_fix(Item *item)
{
    item->flags &= ~(ITEM_FREE | ITEM_REMOVABLE | ITEM_OPEN | ITEM_NESTS | ITEM_VALUES);
    if (item->kind == ITEM_TENSOR)
        item->tensor->flags |= TENSOR_RIGID;
    if (item->kind == ITEM_VALUE)
        item->field->writable = false;
}

void model_set_patched_keystone(Model *model, Source *source)
{
    model->keystone = source;
    model->patch_keystone = true;
}

void model_fix(Model *model, const char *reason)
{
    model->why_fixed = reason;
    for (Item *item = model->root; item; item = item_after(item, model->root))
        item_fix(item);
}

int model_tolerate(Model *model, int rc, Err *err)
{
    if (rc != -EBADMSG || !model->salvage)
        return rc;
    PUSH(&model->arena, &model->damage, arena_str(&model->arena, str(err->msg)).at);
    return 0;
}

/* Borrows `name`, and returns it as it is, or with a numbered suffix if it is taken. */
static const char *set_apart(Arena *arena, Map *taken, Str name)
{
    static size_t once = 1;
    size_t **uses = (size_t **)map_slot(arena, taken, name);
    if (!*uses) {
        *uses = &once;
        return name.at;
    }
    if (*uses == &once)
        *uses = arena_copy(arena, &once, sizeof once);
    return arena_printf(arena, "%s%%~%zu", name.at, ++**uses);
}

const char *name_unique(Arena *arena, Map *taken, Str key)
{
    Buf name = {.arena = arena};
    name_encode(&name, key);
    return set_apart(arena, taken, str(buf_text(&name)));
}

bool key_is_number(Str key)
{
    char typed[24], printed[24];
    if (key.n == 0 || key.n >= sizeof typed || key.at[0] > '9')
        return false;
    snprintf(typed, sizeof typed, "%.*s", STR_ARG(key));
    snprintf(printed, sizeof printed, "%lld", strtoll(typed, NULL, 10));
    return str_is(key, printed);
}

KeyType item_key_type(const Item *item)
{
    return item->flags & ITEM_NUMBERED ? KEY_INTEGER
           : key_is_number(item->key)  ? KEY_TEXT
                                       : KEY_UNKNOWN;
}

static void name_children(Model *model, Arena *scratch, Item *folder)
{
    Map taken = {0};
    Buf name = {.arena = scratch};
    size_t count = 0;
    EACH_CHILD (child, folder)
        count++;
    map_reserve(scratch, &taken, count);
    EACH_CHILD (child, folder) {
        buf_cut(&name, 0);
        name_encode(&name, child->key);
        bool is_key =
            child->name && child->name == child->key.at && str_is(buf_view(&name), child->name);
        Str kept = is_key ? str(child->name) : arena_str(&model->arena, buf_view(&name));
        child->name = set_apart(scratch, &taken, kept);
        if (child->name != kept.at)
            child->name = arena_str(&model->arena, str(child->name)).at;
        folder->flags |= child->flags & ITEM_NUMBERED ? ITEM_INTEGER_KEYS : 0;
    }
    arena_free(scratch);
}

int model_finish(Model *model, Err *err)
{
    Arena *arena = &model->arena, *scratch = arena_child(arena);
    if (model->item_count > MOST_ITEMS)
        return FAIL(err, EFBIG, "it has more than the limit of %d tensors and values", MOST_ITEMS);
    if (model->unshown.n > MOST_NAMED)
        model_warn(model, "not shown as tensors: %zu more such things",
                   model->unshown.n - MOST_NAMED);
    model->items.at = NEW_ARRAY(arena, Item *, model->item_count);
    model->root->name = "";
    for (Item *item = model->root; item; item = item_after(item, model->root)) {
        item->index = (uint32_t)model->items.n;
        model->items.at[model->items.n++] = item;
        if (item->kind == ITEM_FOLDER)
            name_children(model, scratch, item);
        if (item->kind == ITEM_TENSOR && !item->tensor->item)
            item->tensor->item = item;
        for (Var *var = model->flat ? NULL : item->var; var; var = var->next_declaration)
            var->item = item;
    }
    for (size_t i = 0; i < model->programs.n; i++)
        model->programs.at[i]->index = i;
    for (size_t i = model->items.n; i-- > 1;) {
        Item *item = model->items.at[i];
        if (item->kind == ITEM_VALUE || (item->flags & ITEM_STRINGS))
            item->flags |= ITEM_META;
        else if (!(item->flags & ITEM_META))
            item->flags |= ITEM_PARAMS;
        item->parent->flags |= item->flags & (ITEM_PARAMS | ITEM_META);
    }
    model->root->flags |= ITEM_PARAMS | ITEM_META;
    return 0;
}

void model_free(Model *model)
{
    if (model)
        arena_free(&model->arena);
    free(model);
}

static void free_model(void *model)
{
    model_free(model);
}

void model_free_with(Arena *arena, Model *model)
{
    arena_defer(arena, free_model, model);
}

void model_add_source(Model *model, Source *source)
{
    const char *paths[] = {source->path, source->real};
    PUSH(&model->arena, &model->sources, source);
    for (size_t i = 0; i < COUNT(paths); i++) {
        void **slot = map_slot(&model->arena, &model->source_at, str(paths[i]));
        *slot = *slot ? *slot : source;
    }
}

Source *model_source(const Model *model, const char *path)
{
    return map_get(&model->source_at, str(path));
}

int storage_check_copies(const Storage *storage, Err *err)
{
    for (const Storage *copy = storage->next_copy; copy; copy = copy->next_copy) {
        const Source *here = source_beneath(blob_whole(storage->blob)),
                     *there = source_beneath(blob_whole(copy->blob));
        int same = blob_equal(blob_whole(copy->blob), blob_whole(storage->blob), err);
        TRY(same);
        if (!same && there && there != here)
            return REFUSE(err,
                          "'%s' has a copy of it with other values; move that file away if it is "
                          "another model's",
                          path_name(there->path));
        if (!same)
            return REFUSE(err, "the file has two copies of it, and one is damaged");
    }
    return 0;
}

void item_attach(Item *item, Item *folder)
{
    item->parent = folder;
    item->previous = folder->last;
    item->next = NULL;
    *(folder->last ? &folder->last->next : &folder->first) = item;
    folder->last = item;
}

void item_detach(Item *item)
{
    *(item->previous ? &item->previous->next : &item->parent->first) = item->next;
    *(item->next ? &item->next->previous : &item->parent->last) = item->previous;
    item->parent = item->next = item->previous = NULL;
}

Item *item_after(const Item *item, const Item *root)
{
    if (item->first)
        return item->first;
    while (item != root && !item->next)
        item = item->parent;
    return item == root ? NULL : item->next;
}

void item_path(Buf *out, const Item *item)
{
    if (item->parent && item->parent->parent) {
        item_path(out, item->parent);
        buf_byte(out, '/');
    }
    buf_puts(out, item->name);
}

const char *item_label(Arena *arena, const Item *item)
{
    bool nested = item->parent && item->parent->parent;
    return arena_printf(arena, "%s%s%.*s", nested ? item_label(arena, item->parent) : "",
                        nested ? "/" : "", STR_ARG(item->key));
}

const Var *item_contradicts(const Item *item)
{
    for (const Var *var = item->kind == ITEM_TENSOR ? item->var : NULL; var;
         var = var->next_declaration)
        if (var->shape.value.type == VALUE_SHAPE && var->dtype.value.type &&
            (item->tensor->dtype != var->dtype.value.integer ||
             !shape_fits(item->tensor->shape, var->shape.value.shape)))
            return var;
    return NULL;
}

const Str *item_note(const Item *item, const char *name)
{
    for (const Note *note = item->notes; note; note = note->next)
        if (strcmp(note->name, name) == 0)
            return &note->text;
    return NULL;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const Listed *)a)->path, ((const Listed *)b)->path);
}

Listing model_list(Arena *arena, const Model *model, ItemKind kind)
{
    Listing listing = {0};
    Buf path = {.arena = arena};
    EACH_ITEM (item, model->root) {
        if (item->kind != kind)
            continue;
        buf_cut(&path, 0);
        item_path(&path, item);
        PUSH(arena, &listing, (Listed){arena_str(arena, buf_view(&path)).at, item});
    }
    if (listing.n)
        qsort(listing.at, listing.n, sizeof(Listed), by_path);
    return listing;
}
