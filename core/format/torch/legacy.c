#include "core/format/torch/legacy.h"

#include "core/format/torch/archive.h"
#include "core/format/torch/types.h"

#include <inttypes.h>

#define MAGIC "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
#define MAGIC_AS_TEXT "L119547037146038801333356L"
enum { HEADER_PICKLES = 3, VERSION = 1001 };

/* The part's `own`. */
typedef struct {
    TorchScope scope;
    uint64_t object; /* where the fourth pickle starts */
    uint64_t end;    /* where the last storage ends */
} Legacy;

static int probe(Probe *probe, Err *err)
{
    probe->minor = str_starts(probe->head, MAGIC_AS_TEXT);
    return probe->minor ||
           (pickle_recognizes(probe->head) &&
            memmem(probe->head.at, MIN(probe->head.n, (size_t)24), MAGIC, sizeof MAGIC - 1));
}

int legacy_read(Arena *arena, Blob *file, uint64_t *start, Pickle *object, Pickle *keys, Err *err)
{
    object->end = 0;
    for (int i = 0; i <= HEADER_PICKLES; i++)
        TRY(pickle_read(arena, file, *start = object->end, object, err));
    return pickle_read(arena, file, object->end, keys, err);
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

/* A ZIP archive cannot name a part of a storage. */
static bool has_views(const Pickle *pickle)
{
    for (size_t i = 0; i < pickle->nodes.n; i++)
        if (pk_count(pk_at(torch_storage_id(pickle->nodes.at[i]), ID_VIEW)))
            return true;
    return false;
}

static int load(Model *model, Part *part, Err *err)
{
    Legacy *legacy = part->own = NEW(&model->arena, Legacy);
    Arena *scratch = arena_child(&model->arena);
    Pickle object, keys;
    TRY(legacy_read(scratch, &part->source->blob, &legacy->object, &object, &keys, err));
    TRY(torch_find_storages(model, &object, &legacy->scope, err));
    TRY(model_tolerate(model, place_storages(model, part, legacy, &keys, err), err));
    TRY(torch_load_pickle(model, part, &object, &legacy->scope, err));
    format_note_trailer(model, part, legacy->end);
    part->copies_as = has_views(&object) ? NULL : &format_torch_zip;
    arena_free(scratch);
    return 0;
}

int legacy_write_head(Rope *out, Err *err)
{
    Pickle pickle = {.arena = out->arena, .protocol = 2}, *p = &pickle;
    Pk *facts = pk_new(p, PK_DICT);
    pk_put(p, facts, pk_str(p, "protocol_version"), pk_int(p, VERSION));
    pk_put(p, facts, pk_str(p, "little_endian"), pk_bool(p, true));
    Pk *roots[HEADER_PICKLES] = {pk_string(p, PK_BIGINT, str(MAGIC)), pk_int(p, VERSION), facts};
    for (size_t i = 0; i < COUNT(roots); i++) {
        p->root = roots[i];
        TRY(pickle_write(p, NULL, NULL, out, err));
    }
    return 0;
}

int legacy_write_storages(Rope *out, int protocol, const WrittenStorage *const *storages, size_t n,
                          Err *err)
{
    Pickle keys = {.arena = out->arena, .protocol = protocol};
    keys.root = pk_new(&keys, PK_LIST);
    for (size_t i = 0; i < n; i++)
        PUSH(out->arena, &keys.root->items, pk_str(&keys, storages[i]->key));
    TRY(pickle_write(&keys, NULL, NULL, out, err));
    for (size_t i = 0; i < n; i++) {
        rope_le(out, storages[i]->content->size / storages[i]->width, 8);
        rope_add(out, blob_whole(storages[i]->content));
    }
    return 0;
}

static int write_object(const Part *part, const Draft *draft, TorchOutput *output, int *protocol,
                        Err *err)
{
    const Legacy *legacy = part->own;
    Pickle object;
    TRY(pickle_read(draft->arena, &part->source->blob, legacy->object, &object, err));
    *protocol = object.protocol;
    return torch_rewrite_pickle(part, draft, &object, &legacy->scope, output, err);
}

static int rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    const Legacy *legacy = part->own;
    Blob *file = &part->source->blob;
    TorchOutput output = {.flavor = FLAVOR_LEGACY, .out = rope_new(plan->arena)};
    int protocol;
    rope_add(output.out, (Span){file, 0, legacy->object});
    TRY(write_object(part, draft, &output, &protocol, err));
    TRY(legacy_write_storages(output.out, protocol,
                              (const WrittenStorage *const *)output.storages.at, output.storages.n,
                              err));
    rope_add(output.out, (Span){file, legacy->end, file->size - legacy->end});
    plan_put(plan, part->source, &output.out->blob);
    return 0;
}

static int copy(const Part *part, const Draft *draft, Blob **out, Err *err)
{
    TorchOutput output = {.flavor = FLAVOR_PYTHON, .out = rope_new(draft->arena)};
    TRY(write_object(part, draft, &output, &(int){0}, err));
    return archive_pack(&output, out, err);
}

int legacy_holds(const Tensor *old, DType dtype, Shape shape, Err *err)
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
    .framework = TORCH_FRAMEWORK,
    .ties = true,
    .embeds = true,
    .probe = probe,
    .load = load,
    .holds = legacy_holds,
    .rewrite = rewrite,
    .copy = copy,
};
