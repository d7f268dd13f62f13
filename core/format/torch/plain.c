/* A file that is one pickle, and not Paddle's: what pickle.dump makes of tensors or arrays.
 *
 * Here each storage is a call whose bytes are a whole legacy file. While the graph is in hand, that
 * call is a persistent id, as it is in torch's other pickles. */
#include "core/base/path.h"
#include "core/codec/npy.h"
#include "core/format/format.h"
#include "core/format/torch/legacy.h"
#include "core/format/torch/types.h"
#include "core/pickle/bytes.h"

extern const Format format_torch_plain;

/* The five pickles before a storage take some 300 bytes. */
enum { LONGEST_HEAD = 1024 };

typedef struct {
    Pk *persid, *payload;
    uint64_t start; /* of its elements, within the bytes */
    bool shared;
} Inlined;

typedef VEC(Inlined) Inlines;

static Pk *copy_id(Pickle *p, const Pk *id, const char *key)
{
    Pk *class = pk_new(p, PK_GLOBAL);
    pk_become(class, pk_at(id, ID_CLASS));
    Pk *copy = PK_TUPLE_OF(p, pk_str(p, "storage"), class, pk_str(p, key),
                           pk_string(p, PK_STR, pk_text(pk_at(id, ID_LOCATION))),
                           pk_int(p, pk_at(id, ID_COUNT)->integer), pk_new(p, PK_NONE));
    return pk_sequence(p, PK_PERSID, &copy, 1);
}

static int lift(Pickle *p, Pk *call, Inlined *out, Err *err)
{
    Pickle object, keys;
    Str head;
    *out = (Inlined){.persid = call, .payload = pk_payload(pk_arg(call, 0))};
    out->shared = out->payload->shared || pk_arg(call, 0)->shared;
    TRY(payload_head(p->arena, out->payload, LONGEST_HEAD, &head, err));
    int rc = legacy_read(p->arena, blob_memory(p->arena, head), &out->start, &object, &keys, err);
    const Pk *id = rc == 0 ? torch_storage_id(object.root) : NULL;
    if (!torch_storage_dtype(pk_at(id, ID_CLASS)) || !pk_is_kind(pk_at(id, ID_COUNT), PK_INT) ||
        pk_count(pk_at(id, ID_VIEW)))
        return DAMAGED(err, "the bytes of one of its storages are not as torch writes them");
    out->start = keys.end + 8;
    pk_become(call, copy_id(p, id, arena_printf(p->arena, "%u", call->id)));
    return 0;
}

static int lift_all(Pickle *p, Inlines *out, Err *err)
{
    for (size_t i = 0, n = p->nodes.n; i < n; i++) {
        Pk *node = p->nodes.at[i];
        Inlined inlined;
        if (!pk_calls(node, "torch.storage._load_from_bytes") || !pk_payload(pk_arg(node, 0)))
            continue;
        TRY(lift(p, node, &inlined, err));
        PUSH(p->arena, out, inlined);
    }
    return 0;
}

static int lower(Pickle *p, Pk *persid, const WrittenStorage *storage, Err *err)
{
    Pickle object = {.arena = p->arena, .protocol = 2};
    Rope *file = rope_new(p->arena);
    object.root = copy_id(&object, torch_storage_id(persid), storage->key);
    TRY(legacy_write_head(file, err));
    TRY(pickle_write(&object, NULL, NULL, file, err));
    TRY(legacy_write_storages(file, object.protocol, &storage, 1, err));
    pk_become(persid, pk_call(p, pk_global(p, "torch.storage", "_load_from_bytes"),
                              PK_TUPLE_OF(p, pk_data(p, PK_BYTES, blob_whole(&file->blob)))));
    return 0;
}

static int rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    Blob *file = &part->source->blob;
    Pickle pickle;
    Inlines inlines = {0};
    TRY(pickle_read(plan->arena, file, 0, &pickle, err));
    TRY(lift_all(&pickle, &inlines, err));
    TorchOutput output = {.flavor = inlines.n ? FLAVOR_LEGACY : FLAVOR_ARRAYS,
                          .out = rope_new(plan->arena),
                          .inline_storage = lower};
    TRY(torch_rewrite_pickle(part, draft, &pickle, part->own, &output, err));
    rope_add(output.out, (Span){file, pickle.end, file->size - pickle.end});
    plan_put(plan, part->source, &output.out->blob);
    return 0;
}

static const Format with_arrays = {
    .name = "pickle",
    .ties = true,
    .holds = npy_holds,
    .rewrite = rewrite,
};

static int place(Model *model, Part *part, const Inlined *inlined, Err *err)
{
    TorchStorage *storage = torch_storage_of(part->own, inlined->persid);
    if (storage->storage || !payload_fits(inlined->payload, inlined->start + storage->size))
        return DAMAGED(err, "one of its storages has more or fewer bytes than its elements take");
    Blob *file = payload_bytes(&model->arena, inlined->payload, inlined->start + storage->size);
    storage->storage = model_add_storage(
        model, part, blob_slice(&model->arena, (Span){file, inlined->start, storage->size}));
    storage->storage->rewrite_only = inlined->shared;
    inlined->payload->marks |= MARK_SEEN;
    return 0;
}

/* This format takes any pickle that no other format has. */
static int load_pickle(Model *model, Part *part, Pickle *pickle, Err *err)
{
    TorchScope *scope = part->own = NEW(&model->arena, TorchScope);
    Inlines inlines = {0};
    TRY(lift_all(pickle, &inlines, err));
    TRY(torch_find_storages(model, pickle, scope, err));
    if (scope->storages.n != inlines.n)
        return FAIL(err, ENOEXEC,
                    "'%s' is the pickle from within a torch archive, and the tensors' bytes are in "
                    "the archive's other entries; open the archive itself",
                    path_name(part->source->path));
    EACH (const Inlined, inlined, inlines)
        TRY(place(model, part, inlined, err));
    part->format = inlines.n ? &format_torch_plain : &with_arrays;
    TRY(torch_load_pickle(model, part, pickle, scope, err));
    return 1;
}

const Format format_torch_plain = {
    .name = "pickle",
    .framework = TORCH_FRAMEWORK,
    .ties = true,
    .load_pickle = load_pickle,
    .holds = legacy_holds,
    .rewrite = rewrite,
};
