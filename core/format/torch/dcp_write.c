/* A tensor that is new or has a new layout, and an object that is edited, becomes one archive in a
 * new file. A file that loses a range is written again without it, so nothing removed lingers. */
#include "core/base/path.h"
#include "core/format/torch/archive.h"
#include "core/format/torch/dcp.h"
#include "core/pickle/opcodes.h"

#include <stdlib.h>

/* A range that the metadata lists. */
typedef struct {
    Pk *info;
    uint64_t off, len;
} KeptRange;

typedef struct {
    Source *source;
    VEC(KeptRange) kept;
    bool loses;
} Repacking;

typedef struct {
    SpreadWriter spread;
    Arena *arena;
    const Draft *draft;
    const Dcp *dcp;
    Fates fates; /* the `own` of each is its new archive, if it gets one */
    Map repacking_of;
    VEC(Repacking *) files;
    const char *new_name;
    Rope *new_file;
} Writer;

static int pack_tensor(const Writer *w, const Item *item, Blob **out, Err *err)
{
    Blob *bytes = draft_bytes(w->draft, item->tensor);
    Tensor *tensor = NEW(w->arena, Tensor);
    Item root = {.flags = ITEM_LONE}, only = {.kind = ITEM_TENSOR, .tensor = tensor};
    *tensor = (Tensor){.dtype = item->tensor->dtype,
                       .shape = item->tensor->shape,
                       .extent = bytes->size,
                       .bytes = bytes,
                       .storage = arena_copy(w->arena, &(Storage){.blob = bytes}, sizeof(Storage))};
    item_attach(&only, &root);
    return archive_create(&(Export){.arena = w->arena, .root = &root}, out, err);
}

/* Leaves `out` as it is if no value of the object has changed. */
static int pack_object(const Writer *w, const Fate *fate, Blob **out, Err *err)
{
    const Model *model = fate->old->object.model;
    Draft *inner = draft_new(w->arena, model);
    for (const Item *item = fate->item; item; item = item_after(item, fate->item))
        if (item->kind == ITEM_VALUE && item->field != item->origin->field)
            draft_set_value(inner,
                            draft_item(inner, item == fate->item ? model->root->first : item->own),
                            item->field->value);
    if (!inner->reshaped)
        return 0;
    TRY(draft_finish(inner, err));
    return format_copy_by_rewrite(model->parts.at[0], inner, out, err);
}

static int follow_content(Writer *w, Fate *fate, Err *err)
{
    const Storage *storage = fate->item->kind == ITEM_TENSOR ? fate->item->tensor->storage : NULL;
    const StorageEdit *edit = storage && storage->part ? w->draft->edit_of[storage->index] : NULL;
    Blob **archive = (Blob **)&fate->own;
    if (storage && (!fate->old || !storage->part || (edit && storage->rewrite_only)))
        TRY(pack_tensor(w, fate->item, archive, err));
    else if (edit)
        TRY(spread_write(&w->spread, edit, err));
    else if (fate->old && fate->old->object.model)
        TRY(pack_object(w, fate, archive, err));
    if (*archive && w->dcp->metadata.n > 1)
        return REFUSE(err,
                      "each rank has metadata of its own, so '%.*s' cannot be stored anew; "
                      "'ckptfs convert' makes one file, which takes any edit",
                      STR_ARG(fate->key));
    return 0;
}

static Pk *new_object(Pickle *p, const char *module, const char *class, Pk *state)
{
    Pk *object = pk_call(p, pk_global(p, module, class), pk_new(p, PK_TUPLE));
    object->opcode = OP_NEWOBJ;
    object->state = state;
    return object;
}

#define DICT_OF(p, ...) \
    pk_sequence(p, PK_DICT, (Pk *[]){__VA_ARGS__}, sizeof((Pk *[]){__VA_ARGS__}) / sizeof(Pk *))

static Pk *call_with(Pickle *p, const char *module, const char *function, Pk *argument)
{
    return pk_call(p, pk_global(p, module, function), PK_TUPLE_OF(p, argument));
}

static Pk *new_size(Pickle *p, const int64_t *dim, size_t rank)
{
    static const int64_t zeros[MOST_DIMENSIONS];
    return call_with(p, "torch", "Size", pk_ints(p, dim ? dim : zeros, rank));
}

static Pk *describe(Pickle *p, const Tensor *tensor)
{
    const char *module = DCP_MODULE ".metadata";
    Shape shape = tensor->shape;
    Pk *properties =
        PK_TUPLE_OF(p, pk_global(p, "torch", dtype_name(tensor->dtype)),
                    call_with(p, "torch.serialization", "_get_layout", pk_str(p, "torch.strided")),
                    pk_bool(p, false), call_with(p, module, "_MEM_FORMAT_ENCODING", pk_int(p, 0)),
                    pk_bool(p, false));
    Pk *chunk = new_object(p, module, "ChunkStorageMetadata",
                           DICT_OF(p, pk_str(p, "offsets"), new_size(p, NULL, shape.rank),
                                   pk_str(p, "sizes"), new_size(p, shape.dim, shape.rank)));
    return new_object(p, module, "TensorStorageMetadata",
                      DICT_OF(p, pk_str(p, "properties"),
                              new_object(p, module, "TensorProperties", properties),
                              pk_str(p, "size"), new_size(p, shape.dim, shape.rank),
                              pk_str(p, "chunks"), pk_sequence(p, PK_LIST, &chunk, 1)));
}

static void list_archive(Writer *w, EntryMetadata *m, const Fate *fate)
{
    Pickle *p = &m->pickle;
    Blob *archive = fate->own;
    Pk *index = DICT_OF(p, pk_str(p, "fqn"), pk_string(p, PK_STR, fate->key), pk_str(p, "index"),
                        pk_int(p, 0));
    if (fate->item->kind == ITEM_TENSOR)
        pk_put(p, index, pk_str(p, "offset"), new_size(p, NULL, fate->item->tensor->shape.rank));
    pk_put(p, m->places, new_object(p, DCP_MODULE ".metadata", "MetadataIndex", index),
           new_object(p, DCP_MODULE ".filesystem", "_StorageInfo",
                      DICT_OF(p, pk_str(p, "relative_path"), pk_str(p, w->new_name),
                              pk_str(p, "offset"), pk_int(p, (int64_t)w->new_file->blob.size),
                              pk_str(p, "length"), pk_int(p, (int64_t)archive->size))));
    rope_add(w->new_file, blob_whole(archive));
}

/* Notes which ranges stay, and drops those of the entries that get a new archive. */
static void keep_or_drop_ranges(Writer *w, EntryMetadata *m)
{
    PkVec pairs = m->places->items;
    for (size_t i = 0; i < pairs.n; i += 2) {
        Pk *info = pairs.at[i + 1];
        const DcpFile *file = map_get(&w->dcp->files, pk_text(pk_attribute(info, "relative_path")));
        const Fate *fate = map_get(&w->fates.of_key, pk_text(pk_attribute(pairs.at[i], "fqn")));
        Repacking **r = (Repacking **)map_slot(w->arena, &w->repacking_of, str(file->source->real));
        if (!*r) {
            *r = arena_copy(w->arena, &(Repacking){.source = file->source}, sizeof **r);
            PUSH(w->arena, &w->files, *r);
        }
        if (fate && (!fate->item || fate->own)) {
            (*r)->loses = true;
            pairs.at[i] = NULL;
        } else {
            PUSH(w->arena, &(*r)->kept,
                 (KeptRange){info, (uint64_t)pk_attribute(info, "offset")->integer,
                             (uint64_t)pk_attribute(info, "length")->integer});
        }
    }
    pk_compact(m->places);
}

static void edit_metadata(Writer *w, EntryMetadata *m)
{
    Pickle *p = &m->pickle;
    PkVec pairs = m->entries->items;
    keep_or_drop_ranges(w, m);
    for (size_t i = 0; i < pairs.n; i += 2) {
        const Fate *fate = map_get(&w->fates.of_key, pk_text(pairs.at[i]));
        if (fate && fate->own && fate->item->kind == ITEM_TENSOR)
            pairs.at[i + 1] = describe(p, fate->item->tensor);
    }
    fates_rekey(&w->fates, p, m->entries);
    fates_reindex(&w->fates, p, m->places, "fqn");
    if (pk_pairs(m->paths).n || !pairs.n)
        fates_repath(&w->fates, p, m->paths);
    for (size_t i = 0; i < w->fates.all.n; i++) {
        const Fate *fate = w->fates.all.at[i];
        if (!fate->old)
            pk_put(p, m->entries, pk_string(p, PK_STR, fate->key), describe(p, fate->item->tensor));
        if (fate->own)
            list_archive(w, m, fate);
    }
}

static int by_offset(const void *a, const void *b)
{
    uint64_t x = ((const KeptRange *)a)->off, y = ((const KeptRange *)b)->off;
    return (x > y) - (x < y);
}

static int repack(Writer *w, Pickle *p, const Repacking *r, Err *err)
{
    FutureFile *future = spread_future(&w->spread, r->source);
    Rope *rope = rope_new(w->arena);
    if (r->kept.n)
        qsort(r->kept.at, r->kept.n, sizeof(KeptRange), by_offset);
    EACH (const KeptRange, range, r->kept) {
        PkVec state = pk_pairs(pk_attributes(range->info));
        char head[2] = "PK";
        if (!pk_count(pk_attribute(range->info, "transform_descriptors")))
            TRY(blob_read(&r->source->blob, head, sizeof head, range->off, err));
        if (memcmp(head, "PK", sizeof head) != 0)
            return REFUSE(err,
                          "'%s' holds a piece that is not a torch archive, so no other piece can "
                          "be removed from that file or stored anew",
                          path_name(r->source->path));
        for (size_t i = 0; i < state.n; i += 2)
            if (pk_is(state.at[i], "offset"))
                state.at[i + 1] = pk_int(p, (int64_t)rope->blob.size);
        rope_add(rope, (Span){future->content, range->off, range->len});
    }
    future->content = r->kept.n ? &rope->blob : NULL;
    return 0;
}

static const char *free_name(const Writer *w)
{
    for (size_t n = 0;; n++) {
        const char *name = arena_printf(w->arena, "__0_%zu.distcp", n);
        struct stat st;
        if (!map_get(&w->dcp->files, str(name)) &&
            lstat(path_join(w->arena, w->draft->model->main, name), &st) < 0)
            return name;
    }
}

static int rewrite_metadata(Writer *w, Source *source, Err *err)
{
    EntryMetadata m;
    Rope *out = rope_new(w->arena);
    TRY(dcp_read_metadata(w->arena, source, &m, err));
    w->repacking_of = (Map){0};
    w->files.n = 0;
    edit_metadata(w, &m);
    for (size_t i = 0; i < w->files.n; i++)
        TRY(w->files.at[i]->loses ? repack(w, &m.pickle, w->files.at[i], err) : 0);
    TRY(pickle_write(&m.pickle, NULL, NULL, out, err));
    spread_future(&w->spread, source)->content = &out->blob;
    return 0;
}

int dcp_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    Writer w = {.spread = {.arena = plan->arena, .draft = draft},
                .arena = plan->arena,
                .draft = draft,
                .dcp = ((Spread *)part->own)->own,
                .new_file = rope_new(plan->arena)};
    w.new_name = free_name(&w);
    TRY(fates_find(draft, &w.fates, err));
    for (size_t i = 0; i < w.fates.all.n; i++)
        TRY(w.fates.all.at[i]->item ? follow_content(&w, w.fates.all.at[i], err) : 0);
    TRY(spread_settle(&w.spread, err));
    for (size_t i = 0; i < w.dcp->metadata.n; i++)
        TRY(rewrite_metadata(&w, w.dcp->metadata.at[i], err));
    spread_plan(&w.spread, plan);
    if (w.new_file->blob.size)
        plan_create(plan, path_join(w.arena, draft->model->main, w.new_name), &w.new_file->blob);
    return 0;
}
