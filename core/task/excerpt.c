#include "core/task/excerpt.h"

#include "core/task/convert.h"

static void free_arena(void *arena)
{
    arena_free(arena);
}

/* `tensors` has the copies, by the address of their originals. */
static int copy_item(Model *to, Item *folder, const Item *from, Map *tensors, Err *err)
{
    Item *item = model_add_item(to, to->parts.at[0], folder, from->kind, from->key);
    item->flags = from->flags;
    item->notes = from->notes;
    item->odd_key = from->odd_key;
    if (from->kind == ITEM_VALUE)
        item->field = from->field;
    if (from->kind == ITEM_TENSOR && !(item->tensor = map_get_by_address(tensors, from->tensor))) {
        TRY(model_add_plain(to, item->part, from->tensor->dtype, from->tensor->shape,
                            from->tensor->bytes, &item->tensor, err));
        item->tensor->flags = from->tensor->flags & TENSOR_UNCLEAR;
        map_put_by_address(&to->arena, tensors, from->tensor, item->tensor);
    }
    EACH_CHILD (child, from)
        TRY(copy_item(to, item, child, tensors, err));
    return 0;
}

/* A model of the folder alone, so that the work does not grow with the rest. */
static int take_folder(Arena *arena, const Model *model, const Item *folder, const Model **out,
                       Err *err)
{
    Model *part = NEW(arena, Model);
    Map tensors = {0};
    *part = (Model){.format = model->format, .main = model->main, .disk = model->disk};
    arena_defer(arena, free_arena, &part->arena);
    model_add_part(part, model->parts.at[model->parts.n - 1]->format, NULL);
    part->root = model_add_item(part, NULL, NULL, ITEM_FOLDER, str(""));
    const Item *first = (model->flat ? model->flat : model)->root->first;
    if (first->flags & ITEM_STRINGS)
        TRY(copy_item(part, part->root, first, &tensors, err));
    EACH_CHILD (item, folder)
        TRY(copy_item(part, part->root, item, &tensors, err));
    *out = part;
    return model_finish(part, err);
}

int excerpt_convert(Arena *arena, const Model *model, const Item *folder, const char *name,
                    Blob **out, Err *err)
{
    Request *request = arena_copy(arena, &(Request){.choice.values = true}, sizeof *request);
    Converted converted;
    TRY(convert_find_format(NULL, name, &request->format, err));
    if (folder->parent)
        TRY(take_folder(arena, model, folder, &model, err));
    TRY(convert_model(model->flat ? model->flat : model, request,
                      arena_copy(arena, &(Export){.arena = arena}, sizeof(Export)), &converted,
                      err));
    *out = converted.files.at[0].content;
    return 0;
}
