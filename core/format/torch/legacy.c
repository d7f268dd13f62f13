/* torch.save before 1.6: five pickles, then each storage after a count of its elements. */
#include "core/format/format.h"
#include "core/format/torch/pickled.h"
#include "core/format/torch/types.h"

#include <inttypes.h>

enum { HEADER_PICKLES = 3 };

/* The part's `own`. */
typedef struct {
    TorchScope scope;
    uint64_t object, end; /* where the fourth pickle starts, and the last storage ends */
} Legacy;

static int probe(Probe *probe, Err *err)
{
    static const char magic[] = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
    return pickle_recognizes(probe->head) &&
           memmem(probe->head.at, MIN(probe->head.n, (size_t)24), magic, sizeof magic - 1);
}

static int place_storages(Model *model, Part *part, Legacy *legacy, const Pickle *keys, Err *err)
{
    Blob *file = &part->source->blob;
    legacy->end = keys->end;
    for (size_t i = 0; i < pk_count(keys->root); i++) {
        Str key = pk_text(pk_at(keys->root, i));
        TorchStorage *storage = map_get(&legacy->scope.by_key, key);
        uint64_t count;
        if (!storage || storage->storage)
            return DAMAGED(err, "it lists the storage '%.*s' twice, or without using it",
                           STR_ARG(key));
        if (!within(legacy->end, 8 + storage->size, file->size))
            return DAMAGED(err,
                           "it ends at byte %" PRIu64
                           ", but the storage '%.*s' was expected to reach byte %" PRIu64,
                           file->size, STR_ARG(key), legacy->end + 8 + storage->size);
        TRY(blob_read(file, &count, 8, legacy->end, err));
        if (count != storage->size / storage->width)
            return DAMAGED(err,
                           "the storage at byte %" PRIu64 " has %" PRIu64
                           " elements, where %" PRIu64 " were expected",
                           legacy->end, count, storage->size / storage->width);
        storage->storage = model_add_storage(
            model, part, blob_slice(&model->arena, (Span){file, legacy->end + 8, storage->size}));
        legacy->end += 8 + storage->size;
    }
    return pk_count(keys->root) == legacy->scope.storages.n
               ? 0
               : DAMAGED(err, "it uses storages that it does not hold");
}

static int load(Model *model, Part *part, Err *err)
{
    Legacy *legacy = part->own = NEW(&model->arena, Legacy);
    Arena *scratch = arena_child(&model->arena);
    Blob *file = &part->source->blob;
    Pickle object = {0}, keys;
    for (int i = 0; i <= HEADER_PICKLES; i++) {
        legacy->object = object.end;
        TRY(pickle_read(scratch, file, legacy->object, &object, err));
    }
    TRY(torch_find_storages(model, &object, &legacy->scope, err));
    TRY(pickle_read(scratch, file, object.end, &keys, err));
    TRY(model_tolerate(model, place_storages(model, part, legacy, &keys, err), err));
    TRY(torch_load_pickle(model, part, &object, &legacy->scope, err));
    arena_free(scratch);
    return 0;
}

static int rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    const Legacy *legacy = part->own;
    Blob *file = &part->source->blob;
    TorchOutput output = {.flavor = FLAVOR_LEGACY, .out = rope_new(plan->arena)};
    Pickle object;
    rope_add(output.out, (Span){file, 0, legacy->object});
    TRY(pickle_read(plan->arena, file, legacy->object, &object, err));
    TRY(torch_rewrite_pickle(part, draft, &object, &legacy->scope, &output, err));

    Pickle keys = {.arena = plan->arena, .protocol = object.protocol};
    keys.root = pk_new(&keys, PK_LIST);
    for (size_t i = 0; i < output.storages.n; i++)
        PUSH(plan->arena, &keys.root->items, pk_str(&keys, output.storages.at[i]->key));
    TRY(pickle_write(&keys, NULL, NULL, output.out, err));
    for (size_t i = 0; i < output.storages.n; i++) {
        const WrittenStorage *storage = output.storages.at[i];
        rope_le(output.out, storage->content->size / storage->width, 8);
        rope_add(output.out, blob_whole(storage->content));
    }
    rope_add(output.out, (Span){file, legacy->end, file->size - legacy->end});
    plan_put(plan, part->source, &output.out->blob);
    return 0;
}

static int holds(const Tensor *old, DType dtype, Shape shape, Err *err)
{
    TRY(torch_holds(old, dtype, shape, err));
    bool array = old && (old->flags & TENSOR_ARRAY);
    return array || torch_type(dtype)->typed
               ? 0
               : REFUSE(err, "torch cannot load %s from its legacy format", dtype_name(dtype));
}

const Format format_torch_legacy = {
    .name = "torch-legacy",
    .notes = TORCH_NOTES,
    .ties = true,
    .probe = probe,
    .load = load,
    .holds = holds,
    .rewrite = rewrite,
};
