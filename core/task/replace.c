#include "core/task/replace.h"

#include "core/base/path.h"
#include "core/base/text.h"
#include "core/store/load.h"

typedef struct {
    size_t doubled, copies, contradictions;
} Census;

static Census take_census(const Model *model)
{
    Census census = {0};
    for (size_t i = 0; i < model->tensors.n; i++) {
        const Tensor *tensor = model->tensors.at[i];
        census.doubled += (tensor->flags & TENSOR_DOUBLED) != 0;
        census.contradictions += item_contradicts(tensor->item) != NULL;
        for (const Storage *copy = tensor->storage->next_copy; copy; copy = copy->next_copy)
            census.copies += source_beneath(blob_whole(copy->blob)) !=
                             source_beneath(blob_whole(tensor->storage->blob));
    }
    return census;
}

static int compare(const Model *model, const Model *next, Export *export, Err *err)
{
    Census before = take_census(model), after = take_census(next);
    if (after.doubled > before.doubled)
        return REFUSE(
            err, "two shards would have the same tensor; --alone converts one shard by itself");
    if (after.copies < before.copies)
        return REFUSE(err, "another file would keep an old copy of one of its weights");
    for (size_t i = 0; i < next->tensors.n; i++)
        TRY(storage_check_copies(next->tensors.at[i]->storage, err));
    if (after.contradictions > before.contradictions)
        PUSH(export->arena, &export->remarks,
             "the program beside the output declares other dtypes or shapes, and may not run");
    return 0;
}

/* Records have no names but those that a program gives them by their order. */
static int check_names(Arena *arena, const Model *next, const Converted *converted, Err *err)
{
    Map declared = {0};
    EACH_CHILD (item, next->root)
        *map_slot(arena, &declared, item->key) = item;
    EACH (const Outgoing, each, converted->tensors) {
        Buf key = {.arena = arena};
        bool numbered = !each->path[strspn(each->path, "0123456789")];
        if (!numbered &&
            !(name_decode(&key, str(each->path)) && map_get(&declared, buf_view(&key))))
            return REFUSE(err,
                          "its program has no '%s'; --program names and orders the tensors for it",
                          each->path);
    }
    return 0;
}

int replace_check(const Model *model, Source *file, const Converted *converted, Export *export,
                  Err *err)
{
    Blob *content = converted->files.at[converted->files.n - 1].content;
    Location location = model_location(model);
    Outcome outcome = {file->real, content, source_stat(file)};
    Model *next;
    int rc = model_open_planned(&location, &outcome, 1, &next, err);
    if (rc == 0) {
        model_free_with(export->arena, next);
        rc = compare(model, next, export, err);
    }
    if (rc == 0 && next->declared && !export->program) {
        rc = check_names(export->arena, next, converted, err);
    }
    if (rc != -EINVAL && rc != -EBADMSG && rc != -ENOEXEC && rc != -ENOTUNIQ)
        return rc;
    return FAIL_WITHIN(
        err, -EINVAL,
        "'%s' is one file of a checkpoint that this would break, so it is not replaced",
        path_name(file->path));
}
