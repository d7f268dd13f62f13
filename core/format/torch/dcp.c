#include "core/format/torch/dcp.h"

#include "core/base/path.h"
#include "core/format/sets.h"
#include "core/format/torch/forms.h"
#include "core/format/torch/types.h"

#include <inttypes.h>
#include <stdlib.h>

#define METADATA ".metadata"
#define OF_RANK "__#.metadata"
#define DATA "__#_#.distcp"

/* An entry, as the metadata of all ranks together tells of it. */
typedef struct {
    Str key;
    const Pk *path;
    Whole *whole; /* NULL for an object */
    Holder object;
    bool is_lost, varies;
} Known;

typedef struct {
    Model *model;
    Spread *spread;
    Dcp *dcp;
    Arena *scratch;
    VEC(DcpFile *) files;
    Map place_of; /* by place_key(): a holder, from the metadata in hand */
    Map tail_of;  /* by a source's address: the holder of the safetensors that ends the file */
    Map listed_as;
    VEC(Known *) listed;
    bool has_paths, has_plans;
} Loader;

static Str place_key(const Loader *l, Str key, const Layout *start)
{
    size_t n = start->rank * sizeof(int64_t);
    char *bytes = arena_alloc(l->scratch, 1 + n + key.n, 1);
    *bytes = (char)start->rank;
    memcpy(mempcpy(bytes + 1, start->dim, n), key.at, key.n);
    return (Str){bytes, 1 + n + key.n};
}

static int file_named(Loader *l, Str name, DcpFile **out, Err *err)
{
    Arena *arena = &l->model->arena;
    if ((*out = map_get(&l->dcp->files, name)))
        return 0;
    *map_slot(arena, &l->dcp->files, arena_str(arena, name)) = *out = NEW(arena, DcpFile);
    PUSH(l->scratch, &l->files, *out);
    return model_tolerate(
        l->model, spread_open(l->spread, l->model->main, name, true, &(*out)->source, err), err);
}

static int read_place(Loader *l, const Pk *index, const Pk *info, Err *err)
{
    const Pk *off = pk_attribute(info, "offset"), *len = pk_attribute(info, "length"),
             *transforms = pk_attribute(info, "transform_descriptors");
    Str key = pk_text(pk_attribute(index, "fqn")),
        name = pk_text(pk_attribute(info, "relative_path"));
    Layout start;
    DcpFile *file;
    if (!torch_read_size(pk_attribute(index, "offset"), &start))
        start.rank = 0;
    if (!pk_is_kind(off, PK_INT) || !pk_is_kind(len, PK_INT) || (off->integer | len->integer) < 0)
        return DAMAGED(err, "the metadata gives a piece of '%.*s' no range of bytes", STR_ARG(key));
    if (pk_count(transforms) > 1 ||
        (pk_count(transforms) && !str_starts(pk_text(pk_at(transforms, 0)), "stream.zstd/")))
        return DAMAGED(err, "'%.*s' was written through '%.*s', and ckptfs reads only zstd",
                       STR_ARG(name),
                       STR_ARG(pk_text(pk_at(transforms, pk_count(transforms) - 1))));
    TRY(file_named(l, name, &file, err));
    Holder holder = {file->source, (uint64_t)off->integer, (uint64_t)len->integer,
                     pk_count(transforms) > 0, NULL};
    PUSH(l->scratch, &file->ranges, (Range){holder.off, holder.off + holder.len});
    *map_slot(l->scratch, &l->place_of, place_key(l, key, &start)) =
        arena_copy(l->scratch, &holder, sizeof holder);
    return 0;
}

/* The holder's file may be missing or short only if the checkpoint is being salvaged. */
static int find_holder(const Loader *l, Known *entry, const Layout *start, Holder *out, Err *err)
{
    const Holder *holder = map_get(&l->place_of, place_key(l, entry->key, start));
    if (!holder)
        return DAMAGED(err, "no file is given for one of its pieces");
    entry->is_lost |= !holder->file || !within(holder->off, holder->len, holder->file->blob.size);
    *out = *holder;
    return 0;
}

/* A rank may write all its tensors as one safetensors at the end of its file. The metadata then
 * gives each piece the start of that, and the size of its bare elements, which no archive has. */
static void note_tail(Loader *l, const Holder *holder, uint64_t element_bytes)
{
    if (holder->file && !holder->zstd && holder->len == element_bytes &&
        !map_get_by_address(&l->tail_of, holder->file))
        map_put_by_address(l->scratch, &l->tail_of, holder->file,
                           arena_copy(l->scratch, holder, sizeof *holder));
}

static int read_tensor(Loader *l, Known *entry, const Pk *node, Err *err)
{
    const Pk *properties = pk_attribute(node, "properties"), *chunks = pk_attribute(node, "chunks"),
             *dtype = pk_attribute(properties, "dtype");
    Layout layout, start, size;
    if (!dtype && pk_is_kind(properties, PK_CALL))
        dtype = pk_at(properties->state, 0);
    if (!torch_read_size(pk_attribute(node, "size"), &layout) || !dtype || dtype->kind != PK_GLOBAL)
        return DAMAGED(err, "it has no dtype, or no shape of at most %d dimensions",
                       MOST_DIMENSIONS);
    layout.dtype = torch_type(dtype_named(dtype->name))->dtype;
    if (!entry->whole)
        TRY(whole_new(l->spread, entry->key, layout.dtype, layout_shape(&layout), &entry->whole,
                      err));
    Gathering *g = &entry->whole->gathering;
    if (entry->whole->dtype != layout.dtype ||
        !shape_eq((Shape){g->dim, g->rank}, layout_shape(&layout)))
        return DAMAGED(err, "another rank gives it another dtype or shape");
    for (size_t i = 0; i < pk_count(chunks); i++) {
        Holder holder;
        Box box;
        if (!torch_read_size(pk_attribute(pk_at(chunks, i), "offsets"), &start) ||
            !torch_read_size(pk_attribute(pk_at(chunks, i), "sizes"), &size) ||
            start.rank != g->rank || size.rank != g->rank)
            return DAMAGED(err, "a piece of it has no place and size in each dimension");
        TRY(shape_bytes(layout_shape(&size), layout.dtype, &box.bytes.len, err));
        if (!box.bytes.len)
            continue;
        if (!l->spread->budget--)
            return FAIL(err, EFBIG, "there are more pieces than the limit of %d", MOST_CUTS);
        TRY(find_holder(l, entry, &start, &holder, err));
        note_tail(l, &holder, box.bytes.len);
        TRY(whole_box(entry->whole, holder, NULL, start.dim, size.dim, &box, err));
        PUSH(&l->model->arena, &g->boxes, box);
    }
    return 0;
}

/* Ranks that save without collectives each store their own copy of an object. */
static int read_object(Loader *l, Known *entry, Err *err)
{
    Holder *first = &entry->object, other;
    if (!first->file)
        return find_holder(l, entry, &(Layout){0}, first, err);
    TRY(find_holder(l, entry, &(Layout){0}, &other, err));
    if (entry->is_lost || entry->varies)
        return 0;
    int same = blob_equal((Span){&first->file->blob, first->off, first->len},
                          (Span){&other.file->blob, other.off, other.len}, err);
    if ((entry->varies = same == 0))
        model_warn(l->model,
                   "'%s' and '%s' hold different values of '%.*s', and the first is shown",
                   path_name(first->file->path), path_name(other.file->path), STR_ARG(entry->key));
    return MIN(same, 0);
}

static int read_entry(Loader *l, const Pk *key, const Pk *node, const Map *paths, Err *err)
{
    if (!pk_is_string(key) || !key->text)
        return DAMAGED(err, "a key is no string, or is too long");
    Known **entry = (Known **)map_slot(l->scratch, &l->listed_as, pk_text(key));
    if (!*entry) {
        *entry = NEW(l->scratch, Known);
        **entry = (Known){.key = pk_text(key), .path = map_get(paths, pk_text(key))};
        PUSH(l->scratch, &l->listed, *entry);
    }
    int rc = pk_calls(node, DCP_MODULE ".metadata.BytesStorageMetadata")
                 ? read_object(l, *entry, err)
                 : read_tensor(l, *entry, node, err);
    (*entry)->is_lost |= rc < 0;
    return rc < 0 ? FAIL_WITHIN(err, rc, "'%.*s'", STR_ARG(pk_text(key))) : 0;
}

static void prepare_files(const Loader *l, const Pk *places)
{
    StrVec names = {0};
    Map seen = {0};
    for (size_t i = 1; path_is_address(l->model->main) && i < places->items.n; i += 2) {
        Str name = pk_text(pk_attribute(places->items.at[i], "relative_path"));
        void **slot = map_slot(l->scratch, &seen, name);
        if (!*slot)
            PUSH(l->scratch, &names, arena_str(l->scratch, name));
        *slot = l->model;
    }
    disk_prepare(l->model->disk, l->model->main, names, false);
}

static int read_metadata(Loader *l, Str name, Err *err)
{
    EntryMetadata m;
    Source *source;
    TRY(spread_open(l->spread, l->model->main, name, false, &source, err));
    PUSH(&l->model->arena, &l->dcp->metadata, source);
    TRY(dcp_read_metadata(l->scratch, source, &m, err));
    Map paths = pk_index(l->scratch, m.paths);
    l->place_of = (Map){0};
    l->has_paths |= pk_is_kind(m.paths, PK_DICT) && (paths.n || !m.entries->items.n);
    l->has_plans |=
        pk_attribute(m.pickle.root, "all_local_plans") || pk_attribute(m.pickle.root, "mcore_data");
    prepare_files(l, m.places);
    for (size_t i = 0; i < m.places->items.n; i += 2)
        TRY(read_place(l, m.places->items.at[i], m.places->items.at[i + 1], err));
    for (size_t i = 0; i < m.entries->items.n; i += 2) {
        int rc = read_entry(l, m.entries->items.at[i], m.entries->items.at[i + 1], &paths, err);
        TRY(model_tolerate(l->model, rc < 0 ? FAIL_WITHIN(err, rc, "'%.*s'", STR_ARG(name)) : 0,
                           err));
    }
    return 0;
}

/* Without collectives each rank writes metadata of its own. */
static int read_all_metadata(Loader *l, Err *err)
{
    Model *model = l->model;
    RankFiles own = rank_files(model->disk, model->main, OF_RANK),
              data = rank_files(model->disk, model->main, DATA);
    if (disk_has_file(model->disk, path_join(l->scratch, model->main, METADATA))) {
        if (own.n)
            model_warn(model,
                       "'" METADATA "' and '%s' are of two saves, and ckptfs goes by '" METADATA
                       "'",
                       own.at->name.at);
        return read_metadata(l, str(METADATA), err);
    }
    uint64_t last =
        MAX(own.n ? own.at[own.n - 1].number[0] : 0, data.n ? data.at[data.n - 1].number[0] : 0);
    for (uint64_t rank = 0; rank <= last; rank++)
        TRY(read_metadata(l, str(arena_printf(l->scratch, "__%" PRIu64 METADATA, rank)), err));
    return 0;
}

/* Only the header of a safetensors tells where its file must end. */
static int check_tail(const Loader *l, Holder tail, Err *err)
{
    Arena *scratch = arena_child(l->scratch);
    int rc = holder_load(scratch, l->spread, &tail, 0, err);
    arena_free(scratch);
    return rc;
}

/* Gives 1 if the file ends in a safetensors, or if two of its ranges share bytes. */
static int check_file(const Loader *l, DcpFile *file, Err *err)
{
    const char *name = path_name(file->source->path);
    uint64_t end = 0, size = file->source->blob.size;
    bool shares = false;
    qsort(file->ranges.at, file->ranges.n, sizeof(Range), range_compare);
    EACH (const Range, range, file->ranges) {
        shares |= range->start < end;
        end = MAX(end, range->end);
    }
    if (end > size)
        return DAMAGED(err,
                       "'%s' ends at byte %" PRIu64 ", and its pieces end at byte %" PRIu64
                       ", so it is cut short or is of another save",
                       name, size, end);
    const Holder *tail = map_get_by_address(&l->tail_of, file->source);
    if (tail) {
        TRY(check_tail(l, *tail, err));
        return 1;
    }
    if (end < size && !shares)
        model_warn(l->model,
                   "'%s' has %" PRIu64 " bytes more than the metadata lists, so it may be of "
                   "another save; 'ckptfs check' reads all of it",
                   name, size - end);
    return shares;
}

/* Pieces share a range where it is a safetensors file, which names them again. */
static int note_sharing(const Loader *l, const DcpFile *file, Err *err)
{
    char head[2] = {0};
    for (size_t i = 1; i < file->ranges.n; i++) {
        const Range *range = &file->ranges.at[i];
        if (range->start >= range[-1].end)
            continue;
        TRY(blob_read(&file->source->blob, head, sizeof head, range->start, err));
        if (range->start != range[-1].start || memcmp(head, "PK", 2) == 0)
            l->model->why_read_only = arena_printf(
                &l->model->arena, "two pieces share bytes in '%s'", path_name(file->source->path));
        break;
    }
    return 0;
}

/* A rank that has nothing to save leaves an empty file. */
static bool has_bytes(const Loader *l, const char *name)
{
    Source *source;
    return disk_open_as(l->model->disk, l->scratch, path_join(l->scratch, l->model->main, name),
                        source_open_later, &source, &(Err){0}) == 0 &&
           source->blob.size;
}

static void warn_of_strays(const Loader *l)
{
    Model *model = l->model;
    StrVec names = disk_list(model->disk, model->main);
    const char *first = NULL;
    size_t count = 0;
    EACH (const Str, name, names)
        if (str_ends(*name, ".distcp") && !map_get(&l->dcp->files, *name) &&
            has_bytes(l, name->at) && !count++)
            first = name->at;
    if (count)
        model_warn(model, "the metadata does not list '%s'%s, which may be left from another save",
                   first, count > 1 ? arena_printf(l->scratch, " and %zu more", count - 1) : "");
    if (disk_has_file(model->disk, path_join(l->scratch, model->main, METADATA ".tmp")))
        model_warn(model, "'" METADATA ".tmp' shows that a later save did not finish, so the files "
                          "may be of two saves");
}

/* An object has to be read to tell whether it is a value, a tensor or a folder. */
static int add_object(Loader *l, EntryTree *tree, Known *listed, Err *err)
{
    Item *item;
    TRY(holder_load(&l->model->arena, l->spread, &listed->object, LARGEST_PROGRAM, err));
    const Item *root = listed->object.model->root,
               *from = (root->flags & ITEM_LONE) && root->first ? root->first : root;
    TRY(entries_add(tree, listed->key, listed->path, from->kind, &item, err));
    ((Entry *)item->own)->object = listed->object;
    EACH (const char *const, warning, listed->object.model->warnings)
        model_warn(l->model, "in '%.*s': %s", STR_ARG(listed->key), *warning);
    return entries_adopt(l->spread, item, from, err);
}

static int add_entry(Loader *l, EntryTree *tree, Known *listed, Err *err)
{
    Tensor *tensor;
    Item *item;
    if (!listed->whole)
        return add_object(l, tree, listed, err);
    int rc = whole_finish(listed->whole, &tensor, err);
    if (rc < 0)
        return FAIL_WITHIN(err, rc, "'%s': '%.*s'", path_name(l->dcp->metadata.at[0]->path),
                           STR_ARG(listed->key));
    TRY(entries_add(tree, listed->key, listed->path, ITEM_TENSOR, &item, err));
    item->tensor = tensor;
    return 0;
}

static int load(Model *model, Part *part, Err *err)
{
    Loader l = {.model = model,
                .spread = spread_new(model, part),
                .dcp = NEW(&model->arena, Dcp),
                .scratch = arena_child(&model->arena)};
    EntryTree tree = {.spread = l.spread, .scratch = l.scratch};
    bool shares = false;
    l.spread->own = l.dcp;
    TRY(read_all_metadata(&l, err));
    for (size_t i = 0; i < l.files.n; i++) {
        DcpFile *file = l.files.at[i];
        int rc = file->source ? model_tolerate(model, check_file(&l, file, err), err) : 0;
        TRY(rc > 0 ? note_sharing(&l, file, err) : rc);
        shares |= rc > 0;
        *file = (DcpFile){.source = file->source};
    }
    for (size_t i = 0; i < l.listed.n; i++) {
        const Holder *object = &l.listed.at[i]->object;
        if (object->file)
            blob_will_read((Span){&object->file->blob, object->off, object->len});
    }
    for (size_t i = 0; i < l.listed.n; i++) {
        int rc = l.listed.at[i]->is_lost ? 0 : add_entry(&l, &tree, l.listed.at[i], err);
        if (rc < 0 || l.listed.at[i]->is_lost)
            PUSH(&model->arena, &model->lost, arena_str(&model->arena, l.listed.at[i]->key));
        TRY(model_tolerate(model, rc, err));
    }
    entries_finish(&tree, l.has_paths);
    torch_note_optimizers(model);
    warn_of_strays(&l);
    model->keystone = l.dcp->metadata.at[0];
    if (shares || l.has_plans)
        model_fix(model, shares
                             ? "its data files repeat the names, in a form that torch cannot load"
                             : "its metadata has Megatron's plans, which repeat the names");
    arena_free(l.scratch);
    return 0;
}

static int probe_folder(Probe *probe, const char *prefix, Err *err)
{
    const char *path = path_join(probe->arena, probe->path, METADATA);
    RankFiles data = prefix ? (RankFiles){0} : rank_files(probe->disk, probe->path, DATA);
    Source *source;
    if (prefix)
        return 0;
    if (rank_files(probe->disk, probe->path, OF_RANK).n)
        return 1;
    if (!disk_has_file(probe->disk, path))
        return data.n < 2 ? 0
                          : DAMAGED(err,
                                    "'%s' has the files of a distributed checkpoint, but '" METADATA
                                    "' is missing: the save did not finish, or a copy left out "
                                    "that hidden file",
                                    probe->path);
    /* Other programs have a file named .metadata too. */
    char head[64] = {0};
    Arena *scratch = arena_child(probe->arena);
    TRY(disk_open(probe->disk, scratch, path, &source, err));
    TRY(blob_read(&source->blob, head, MIN(source->blob.size, sizeof head), 0, err));
    arena_free(scratch);
    return data.n || memmem(head, sizeof head, "torch.distributed", strlen("torch.distributed"));
}

const Format format_torch_dcp = {
    .name = "dcp",
    .notes = TORCH_NOTES,
    .framework = TORCH_FRAMEWORK,
    .implies_folders = true,
    .probe_folder = probe_folder,
    .load = load,
    .holds = torch_holds,
    .patch = spread_patch,
    .rewrite = dcp_rewrite,
    .verify = spread_verify,
    .check_replicas = spread_check_replicas,
};
