#include "core/format/parts.h"

#include "core/base/path.h"
#include "core/format/impostor.h"

static int load_part(Model *model, const char *path, Err *err)
{
    Source *source;
    Probe probe;
    const Format *format;
    TRY(format_open_source(model, path, &source, err));
    TRY(probe_start(&probe, model->disk, &model->arena, source, err));
    TRY(format_probe(&probe, false, &format, err));
    if (!format)
        return impostor_reject(source, err);
    Part *part = model_add_part(model, format, source);
    TRY(format->load(model, part, err));
    if (model->programs.n || part->format != model->parts.at[1]->format)
        return DAMAGED(err, "it holds a program, or is not in the same format as the first shard");
    return 0;
}

int parts_load(Model *model, const char *folder, const char *name, Err *err)
{
    const char *path = path_join(&model->arena, folder, name);
    if (!disk_has_file(model->disk, path))
        return DAMAGED(err, "the shard '%s' is missing", name);
    if (model_source(model, path_real(&model->arena, path)))
        return DAMAGED(err, "the shard '%s' is the same file as another", name);
    int rc = load_part(model, path, err);
    return rc == -EBADMSG || rc == -EFBIG ? FAIL_WITHIN(err, rc, "the shard '%s'", name) : rc;
}

static bool same_strings(const Item *a, const Item *b)
{
    for (a = a->first, b = b->first; a && b; a = a->next, b = b->next)
        if (!str_eq(a->key, b->key) || !value_eq(&a->field->value, &b->field->value))
            return false;
    return a == b;
}

/* Metadata that every shard has alike shows once, and an edit to it reaches them all. */
static void merge_metadata(Model *model)
{
    VEC(Item *) folders = {0};
    EACH_CHILD (item, model->root) {
        if (!(item->flags & ITEM_STRINGS))
            continue;
        PUSH(&model->arena, &folders, item);
        if (!same_strings(folders.at[0], item))
            return;
    }
    for (size_t i = 1; i < folders.n; i++)
        item_detach(folders.at[i]);
    for (Item *item = folders.n ? folders.at[0] : NULL; item;
         item = item_after(item, folders.at[0]))
        item->part = NULL;
}

static void mark_doubles(Model *model)
{
    Arena *scratch = arena_child(&model->arena);
    Map first_named = {0};
    bool warned = false;
    EACH_CHILD (item, model->root) {
        Item **first = item->kind == ITEM_TENSOR
                           ? (Item **)map_slot(scratch, &first_named, item->key)
                           : &(Item *){0};
        *first = *first ? *first : item;
        if ((*first)->part == item->part)
            continue;
        (*first)->tensor->flags |= TENSOR_DOUBLED | TENSOR_RIGID;
        item->tensor->flags |= TENSOR_DOUBLED | TENSOR_RIGID;
        if (!warned)
            model_warn(model, "'%s' and '%s' both have '%.*s', and a loader may take either",
                       path_name((*first)->part->source->path), path_name(item->part->source->path),
                       STR_ARG(item->key));
        warned = true;
    }
    arena_free(scratch);
}

void parts_merge(Model *model)
{
    mark_doubles(model);
    model->root->flags &= ITEM_OPEN;
    merge_metadata(model);
}
