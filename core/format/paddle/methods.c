/* jit.save gives each method of a layer a program, and a file of the parameters that it uses. So
 * one weight may lie in several files, and jit.load takes them all. */
#include "core/base/path.h"
#include "core/format/paddle/export.h"
#include "core/format/paddle/files.h"
#include "core/format/paddle/record.h"

static bool is_declared_tensor(const Item *item)
{
    return item && item->kind == ITEM_TENSOR && item->var;
}

/* A file with the same program as the model is a spare copy of it, and no method. A file that has
 * another dtype or shape under the same name is another model's. */
static bool is_method(Model *model, const Model *other, const Map *item_named)
{
    const Field *mine = fields_get(&model->programs.at[0]->facts, "hash"),
                *its = other->declared ? fields_get(&other->programs.at[0]->facts, "hash") : NULL;
    if (!its ||
        (model->programs.n == 1 && other->programs.n == 1 && value_eq(&mine->value, &its->value)))
        return false;
    EACH_CHILD (copy, other->root) {
        const Item *item = map_get(item_named, copy->key);
        if (is_declared_tensor(copy) && is_declared_tensor(item) &&
            (copy->tensor->dtype != item->tensor->dtype ||
             !shape_eq(copy->tensor->shape, item->tensor->shape))) {
            model_warn(model,
                       "'%s' has '%.*s' with another dtype or shape, so no edit reaches that file",
                       path_name(other->main), STR_ARG(copy->key));
            return false;
        }
    }
    return true;
}

/* The other method's program is taken in too, so that a copy of the model is a whole one. */
static int take_in(Model *model, PaddleExport *export, const Model *other, Err *err)
{
    Source *source;
    for (size_t i = 0; i < other->sources.n; i++) {
        if (model_source(model, other->sources.at[i]->real))
            continue;
        TRY(format_open_source(model, other->sources.at[i]->path, &source, err));
        if (i == 0)
            PUSH(&model->arena, &export->copies, source);
    }
    return 0;
}

static int add_copies(Model *model, PaddleExport *export, const Model *other, const Map *item_named,
                      Err *err)
{
    const char *name = arena_str(&model->arena, str(path_name(other->main))).at;
    size_t its_own = 0;
    TRY(take_in(model, export, other, err));
    EACH_CHILD (copy, other->root) {
        Item *item = map_get(item_named, copy->key);
        its_own += !item;
        if (!is_declared_tensor(copy) || !is_declared_tensor(item))
            continue;
        const Record *record = copy->own;
        Span bytes = {&model_source(model, other->main)->blob, record->data,
                      record->end - record->data};
        model_add_copy(model, item->tensor->storage, blob_slice(&model->arena, bytes));
        item_fix(item);
        if (!model->why_fixed)
            model->why_fixed =
                arena_printf(&model->arena, "'%s' has the same tensor, for another method", name);
    }
    if (its_own)
        model_warn(model,
                   "'%s' has %zu more tensor%s, for another method; name that file to see %s", name,
                   its_own, its_own == 1 ? "" : "s", its_own == 1 ? "it" : "them");
    return 0;
}

int export_find_copies(Model *model, PaddleExport *export, Err *err)
{
    StrVec paths = paddle_params_of_methods(model->disk, model->main);
    Arena *scratch = arena_child(&model->arena);
    Map item_named = {0};
    for (Item *item = paths.n ? model->root->first : NULL; item; item = item->next)
        *map_slot(scratch, &item_named, item->key) = item;
    for (size_t i = 0; i < paths.n; i++) {
        Model *other;
        if (model_source(model, path_real(scratch, paths.at[i].at)))
            continue;
        int rc = format_load_file(scratch, model, paths.at[i].at, &other, err);
        if (rc == -EBADMSG || rc == -ENOEXEC || rc == -ENOTUNIQ || rc == -EACCES)
            model_warn(model,
                       "'%s' may hold the same tensors for another method, but cannot be read, "
                       "so no edit reaches it",
                       path_name(paths.at[i].at));
        else
            TRY(rc);
        if (rc == 0 && is_method(model, other, &item_named))
            TRY(add_copies(model, export, other, &item_named, err));
    }
    arena_free(scratch);
    return 0;
}
