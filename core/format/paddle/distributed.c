/* paddle.distributed.save_state_dict: a pickle of metadata says which rank's file has each piece,
 * and each such file is a dict of pieces under the tensors' keys. */
#include "core/base/path.h"
#include "core/format/entries.h"
#include "core/format/sets.h"

#define METADATA "#.metadata"
#define OTHER_SAVE "so one of the two is left from another save"

/* One of the files, with its tensors by their keys. */
typedef struct {
    Holder holder;
    Map items;
} DataFile;

/* A piece that the metadata lists. */
typedef struct {
    const DataFile *file;
    const Pk *index;
} ListedPiece;

typedef VEC(ListedPiece) ListedPieces;

typedef struct {
    Model *model;
    Spread *spread;
    Arena *scratch;
    const char *name; /* of the metadata */
    EntryMetadata m;
    VEC(DataFile *) files;
    Map file_named, pieces_of;
} Loader;

static int read_metadata(Arena *arena, Source *source, EntryMetadata *out, Err *err)
{
    return entries_read_metadata(arena, source, "flat_mapping", "storage_metadata", out, err);
}

static const char *name_of(const DataFile *file)
{
    return path_name(file->holder.file->path);
}

static int load_file(Loader *l, Str name, const DataFile **out, Err *err)
{
    if ((*out = map_get(&l->file_named, name)))
        return 0;
    DataFile *file = NEW(l->scratch, DataFile);
    TRY(spread_load(l->spread, name, &file->holder, err));
    EACH_CHILD (item, file->holder.model->root) {
        if (item->kind != ITEM_TENSOR)
            continue;
        *map_slot(l->scratch, &file->items, item->key) = item;
        if (item->tensor->item != item || item->tensor->storage->shared)
            l->model->why_read_only =
                arena_printf(&l->model->arena, "two pieces share bytes in '%s'", name_of(file));
    }
    PUSH(l->scratch, &l->files, file);
    *map_slot(l->scratch, &l->file_named, name) = file;
    *out = file;
    return 0;
}

/* Files that the metadata does not name may hold replicas. All are taken in the order of ranks. */
static int load_files(Loader *l, uint64_t save, Err *err)
{
    static const char *const patterns[] = {"#_#.distcp", "#_#.safetensors"};
    const DataFile *file;
    PkVec places = l->m.places->items;
    for (size_t i = 0; i < COUNT(patterns); i++) {
        RankFiles found = rank_files(l->model->disk, l->model->main, patterns[i]);
        EACH (const RankFile, each, found) {
            if (each->number[1] != save)
                return DAMAGED(err, "'%s' is of another save than '%s'; move the older files away",
                               each->name.at, l->name);
            TRY(load_file(l, each->name, &file, err));
        }
    }
    for (size_t i = 0; i < places.n; i += 2) {
        Str key = pk_text(pk_attribute(places.at[i], "tensor_key"));
        TRY(load_file(l, pk_text(places.at[i + 1]), &file, err));
        ListedPieces **pieces = (ListedPieces **)map_slot(l->scratch, &l->pieces_of, key);
        *pieces = *pieces ? *pieces : NEW(l->scratch, ListedPieces);
        PUSH(l->scratch, *pieces, (ListedPiece){file, places.at[i]});
    }
    return 0;
}

static bool read_ints(const Pk *object, const char *attribute, Layout *out)
{
    bool valid = pk_to_ints(pk_attribute(object, attribute), out->dim, MOST_DIMENSIONS, &out->rank);
    for (size_t k = 0; valid && k < out->rank; k++)
        valid = (uint64_t)out->dim[k] <= LARGEST_TENSOR;
    return valid;
}

static Str bytes_of(Arena *arena, const Layout *start)
{
    return arena_str(arena, (Str){(char *)start->dim, start->rank * sizeof(int64_t)});
}

/* An older release states no shape, which then ends at the farthest corner of a piece. `box_at`
 * gets the description of each piece, by where it starts. */
static int read_layout(const Loader *l, const Pk *boxes, Layout *out, Map *box_at, Err *err)
{
    Layout start, size;
    *out = (Layout){0};
    for (size_t i = 0; i < pk_count(boxes); i++) {
        if (!read_ints(pk_at(boxes, i), "global_offset", &start) ||
            !read_ints(pk_at(boxes, i), "local_shape", &size) || start.rank != size.rank ||
            (i && size.rank != out->rank))
            return DAMAGED(err, "a piece of it has no place and size in each dimension");
        out->rank = size.rank;
        for (size_t k = 0; k < size.rank; k++)
            out->dim[k] = MAX(out->dim[k], start.dim[k] + size.dim[k]);
        *map_slot(l->scratch, box_at, bytes_of(l->scratch, &start)) = pk_at(boxes, i);
    }
    if (read_ints(pk_at(boxes, 0), "global_shape", &size))
        *out = size;
    out->dtype = dtype_named(pk_text(pk_attribute(pk_at(boxes, 0), "dtype")));
    return 0;
}

/* NumPy has neither bfloat16 nor float8, so Paddle stores those as integers. */
static bool stands_for(DType stored, DType dtype)
{
    return stored == dtype || (dtype == DT_BFLOAT16 && stored == DT_UINT16) ||
           (dtype == DT_UINT16 && stored == DT_BFLOAT16) ||
           (dtypes[dtype].class == CLASS_FLOAT && dtypes[dtype].bits == 8 && stored == DT_INT8);
}

static int add_piece(const Loader *l, Whole *whole, ListedPiece piece, const Map *box_at, Err *err)
{
    Gathering *g = &whole->gathering;
    const Item *item = map_get(&piece.file->items, whole->key);
    Layout start, size, range;
    uint64_t bytes;
    Box box;
    if (!read_ints(piece.index, "global_offset", &start) || start.rank != g->rank ||
        !(read_ints(piece.index, "local_shape", &size) ||
          read_ints(map_get(box_at, bytes_of(l->scratch, &start)), "local_shape", &size)) ||
        size.rank != g->rank)
        return DAMAGED(err, "a piece of it has no place and size in each dimension");
    TRY(shape_bytes(layout_shape(&size), whole->dtype, &bytes, err));
    bool flat = read_ints(piece.index, "flattened_range", &range);
    if (flat && (range.rank != 2 || range.dim[0] > range.dim[1] ||
                 (uint64_t)range.dim[1] > bytes / g->width))
        return DAMAGED(err, "a flattened piece of it leaves its box");
    Layout wanted = flat ? (Layout){.rank = 1, .dim = {range.dim[1] - range.dim[0]}} : size;
    if (!item || !stands_for(item->tensor->dtype, whole->dtype) ||
        !shape_eq(item->tensor->shape, layout_shape(&wanted)))
        return DAMAGED(err, "it gives '%s' a piece that is %s, and that file has %s, " OTHER_SAVE,
                       name_of(piece.file), layout_text(whole->dtype, layout_shape(&wanted)).at,
                       item ? layout_text(item->tensor->dtype, item->tensor->shape).at : "none");
    TRY(whole_box(whole, piece.file->holder, item->tensor, start.dim, size.dim, &box, err));
    if (flat)
        boxes_add_stretch(&l->model->arena, g, box, (uint64_t)range.dim[0], (uint64_t)range.dim[1]);
    else
        PUSH(&l->model->arena, &g->boxes, box);
    return 0;
}

/* Paddle 2 saves a replica in every rank's file, and lists only the first. The ranks are a mesh, so
 * the replicas of each piece follow its first file at the same distances. If that guess is wrong,
 * the replicas are found to disagree before anything is written to them. */
static void find_replicas(const Loader *l, Str key, ListedPieces *pieces)
{
    VEC(const DataFile *) holders = {0};
    VEC(size_t) firsts = {0};
    Map index_in = {0};
    EACH (const ListedPiece, piece, *pieces)
        map_put_by_address(l->scratch, &index_in, piece->file, piece->index);
    for (size_t i = 0; i < l->files.n; i++) {
        if (map_get_by_address(&index_in, l->files.at[i]))
            PUSH(l->scratch, &firsts, holders.n);
        if (map_get(&l->files.at[i]->items, key) || map_get_by_address(&index_in, l->files.at[i]))
            PUSH(l->scratch, &holders, l->files.at[i]);
    }
    for (size_t i = firsts.n ? firsts.at[0] : holders.n; i < holders.n; i++) {
        if (map_get_by_address(&index_in, holders.at[i]))
            continue;
        EACH (const size_t, first, firsts) {
            size_t at = *first + i - firsts.at[0];
            const Pk *index = map_get_by_address(&index_in, holders.at[*first]);
            if (at >= holders.n || map_get_by_address(&index_in, holders.at[at]))
                continue;
            map_put_by_address(l->scratch, &index_in, holders.at[at], index);
            PUSH(l->scratch, pieces, (ListedPiece){holders.at[at], index});
        }
    }
}

static int gather(const Loader *l, Str key, const Pk *boxes, Tensor **out, Err *err)
{
    ListedPieces *pieces = map_get(&l->pieces_of, key);
    Map box_at = {0};
    Layout layout;
    Whole *whole;
    if (!pieces)
        return DAMAGED(err, "no file is given for its pieces");
    TRY(read_layout(l, boxes, &layout, &box_at, err));
    if (!pk_attribute(pk_at(boxes, 0), "dtype")) {
        const Item *first = map_get(&pieces->at[0].file->items, key);
        layout.dtype = first ? first->tensor->dtype : DT_FLOAT32;
        find_replicas(l, key, pieces);
    }
    TRY(whole_new(l->spread, key, layout.dtype, layout_shape(&layout), &whole, err));
    EACH (const ListedPiece, piece, *pieces)
        TRY(add_piece(l, whole, *piece, &box_at, err));
    return whole_finish(whole, out, err);
}

/* Paddle 3 keeps the metadata of a first save, and writes the data of a second one beside it. */
static int check_all_listed(const Loader *l, Err *err)
{
    Map listed = {0};
    for (size_t i = 0; i < l->model->storages.n; i++) {
        const Whole *whole = l->model->storages.at[i]->own;
        const ListedPieces *pieces = map_get(&l->pieces_of, whole->key);
        EACH (const ListedPiece, piece, *pieces)
            map_put_by_address(l->scratch, &listed, map_get(&piece->file->items, whole->key),
                               whole);
    }
    for (size_t i = 0; i < l->files.n; i++)
        EACH_CHILD (item, l->files.at[i]->holder.model->root)
            if (item->kind == ITEM_TENSOR && !map_get_by_address(&listed, item))
                return DAMAGED(err,
                               "'%s' has a piece of '%.*s' that '%s' does not list, " OTHER_SAVE,
                               name_of(l->files.at[i]), STR_ARG(item->key), l->name);
    return 0;
}

static int load(Model *model, Part *part, Err *err)
{
    Loader l = {
        .model = model, .spread = spread_new(model, part), .scratch = arena_child(&model->arena)};
    EntryTree tree = {.spread = l.spread, .scratch = l.scratch};
    RankFiles saves = rank_files(model->disk, model->main, METADATA);
    Map seen = {0};
    if (saves.n != 1)
        return saves.n ? DAMAGED(err,
                                 "'%s' and '%s' are of two saves, which Paddle would mix; move the "
                                 "files of one away",
                                 saves.at[0].name.at, saves.at[1].name.at)
                       : DAMAGED(err, "its metadata is missing");
    l.name = saves.at->name.at;
    TRY(spread_open(l.spread, model->main, saves.at->name, false, &model->keystone, err));
    TRY(read_metadata(l.scratch, model->keystone, &l.m, err));
    TRY(load_files(&l, saves.at->number[0], err));
    Map paths = pk_index(l.scratch, l.m.paths);
    for (size_t i = 0; i < l.m.entries->items.n; i += 2) {
        Str key = pk_text(l.m.entries->items.at[i]);
        void **twice = map_slot(l.scratch, &seen, key);
        Item *item;
        int rc = *twice ? DAMAGED(err, "it is listed twice")
                        : entries_add(&tree, key, map_get(&paths, key), ITEM_TENSOR, &item, err);
        *twice = model;
        if (rc < 0 || (rc = gather(&l, key, l.m.entries->items.at[i + 1], &item->tensor, err)) < 0)
            return FAIL_WITHIN(err, rc, "'%s': '%.*s'", l.name, STR_ARG(key));
    }
    TRY(check_all_listed(&l, err));
    entries_finish(&tree, pk_is_kind(l.m.paths, PK_DICT));
    arena_free(l.scratch);
    return 0;
}

static int rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    SpreadWriter w = {.arena = plan->arena, .draft = draft};
    Source *source = draft->model->keystone;
    Rope *out = rope_new(w.arena);
    Fates fates;
    EntryMetadata m;
    TRY(fates_find(draft, &fates, err));
    TRY(fates_write_files(&fates, part->own, &w, err));
    TRY(spread_settle(&w, err));
    TRY(read_metadata(w.arena, source, &m, err));
    fates_rekey(&fates, &m.pickle, m.entries);
    fates_repath(&fates, &m.pickle, m.paths);
    fates_reindex(&fates, &m.pickle, m.places, "tensor_key");
    TRY(pickle_write(&m.pickle, NULL, NULL, out, err));
    spread_future(&w, source)->content = &out->blob;
    spread_plan(&w, plan);
    return 0;
}

static int probe_folder(Probe *probe, const char *prefix, Err *err)
{
    if (prefix)
        return 0;
    size_t files = rank_files(probe->disk, probe->path, "#_#.distcp").n +
                   rank_files(probe->disk, probe->path, "#_#.safetensors").n;
    if (rank_files(probe->disk, probe->path, METADATA).n)
        return files > 0;
    return files < 2 ? 0
                     : DAMAGED(err,
                               "'%s' has the files of a distributed checkpoint, but '0.metadata' "
                               "is missing",
                               probe->path);
}

const Format format_paddle_distributed = {
    .name = "paddle-distributed",
    .implies_folders = true,
    .probe_folder = probe_folder,
    .load = load,
    .holds = entries_hold_no_more,
    .patch = spread_patch,
    .rewrite = rewrite,
    .verify = spread_verify,
    .check_replicas = spread_check_replicas,
};
