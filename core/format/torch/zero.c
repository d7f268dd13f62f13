/* DeepSpeed's ZeRO, stages 1 to 3. The optimizer's files have the weights, in float32, as flat
 * vectors that are cut among the ranks. The model's file has their names, shapes and order. */
#include "core/base/path.h"
#include "core/base/text.h"
#include "core/format/entries.h"
#include "core/format/sets.h"
#include "core/format/torch/forms.h"
#include "core/format/torch/rank_file.h"
#include "core/format/torch/types.h"
#include "core/num/cast.h"

#define OPTIMIZER_FILE "*zero_pp_rank_#_mp_rank_#_optim_states.pt"
enum { RANK, PARALLEL_RANK };

/* The weights, or one of the optimizer's moments, which are laid out alike. Up to stage 2 there is
 * a vector for each group, joined over the ranks. In stage 3 there is one for each rank, joined
 * over the groups. */
typedef struct {
    Str name;
    DType dtype;
    Rope **vectors;
} Flat;

typedef struct {
    Model *model;
    Spread *spread;
    Arena *scratch;
    size_t ranks, groups;
    int64_t stage;
    VEC(RankArchive *) optimizers, models;
    VEC(Flat) flats; /* the weights are first */
    Map tensor_named;
    Item *rest; /* the folder of all that is no weight */
} Loader;

static Pk *state_of(const Loader *l, size_t rank, const char *key)
{
    return pk_get(pk_get(l->optimizers.at[rank]->pickle.root, "optimizer_state_dict"), key);
}

static Pk *about_model(const Loader *l, size_t rank, const char *key)
{
    return pk_get(l->models.at[rank]->pickle.root, key);
}

/* The number may be an enum's member, or be in a list that repeats it for each group. */
static int64_t number_in(const Pk *node)
{
    node = pk_is_kind(node, PK_CALL) ? pk_arg(node, 0) : pk_count(node) ? pk_at(node, 0) : node;
    return pk_is_kind(node, PK_INT) ? node->integer : -1;
}

static int open_archive(Loader *l, const char *name, RankArchive **out, Err *err)
{
    return rank_open(l->spread, l->scratch, l->model->main, name,
                     *out = NEW(l->scratch, RankArchive), err);
}

static int check_unsplit(const Loader *l, RankFiles files, Err *err)
{
    StrVec names = disk_list(l->model->disk, l->model->main);
    const char *other = NULL;
    EACH (const RankFile, file, files)
        other = file->number[PARALLEL_RANK] ? file->name.at : other;
    EACH (const Str, name, names)
        if (str_ends(*name, "_states.pt") &&
            (str_starts(*name, "layer_") || strstr(name->at, "exp")))
            other = name->at;
    return other ? DAMAGED(err,
                           "'%s' shows that the model is split by tensors, layers or experts too, "
                           "and its files do not say how to join those",
                           other)
                 : 0;
}

static int open_optimizers(Loader *l, Err *err)
{
    RankFiles files = rank_files(l->model->disk, l->model->main, OPTIMIZER_FILE);
    TRY(files.n ? check_unsplit(l, files, err) : DAMAGED(err, "its files are missing"));
    for (size_t rank = 0; rank == 0 || rank < l->ranks; rank++) {
        RankArchive *archive;
        TRY(open_archive(l,
                         arena_printf(l->scratch, "%.*szero_pp_rank_%zu_mp_rank_00_optim_states.pt",
                                      STR_ARG(files.at[0].wild), rank),
                         &archive, err));
        PUSH(l->scratch, &l->optimizers, archive);
        int64_t stage = number_in(state_of(l, rank, "zero_stage")),
                ranks = number_in(state_of(l, rank, "partition_count"));
        if (stage < 1 || stage > 3 || ranks < 1)
            return DAMAGED(err, "'%s' is not the state of ZeRO's stage 1, 2 or 3", archive->name);
        if (rank && (stage != l->stage || (size_t)ranks != l->ranks))
            return DAMAGED(err, "'%s' and '%s' are of two saves", l->optimizers.at[0]->name,
                           archive->name);
        l->stage = stage;
        l->ranks = (size_t)ranks;
    }
    EACH (const RankFile, file, files)
        if (file->number[RANK] >= l->ranks || !str_eq(file->wild, files.at[0].wild))
            return DAMAGED(err, "'%s' is left from another save, as '%s' is one of %zu ranks",
                           file->name.at, l->optimizers.at[0]->name, l->ranks);
    return 0;
}

/* In stage 3 each rank has a model's file, and only frozen parameters need more than rank 0's. */
static int open_models(Loader *l, Err *err)
{
    for (size_t rank = 0; rank == 0 || (rank < l->ranks && l->stage == 3 &&
                                        pk_pairs(about_model(l, 0, "frozen_param_shapes")).n);
         rank++) {
        RankArchive *archive;
        TRY(open_archive(
            l,
            l->stage < 3
                ? "mp_rank_00_model_states.pt"
                : arena_printf(l->scratch, "zero_pp_rank_%zu_mp_rank_00_model_states.pt", rank),
            &archive, err));
        PUSH(l->scratch, &l->models, archive);
    }
    if (!pk_is_kind(about_model(l, 0, "param_shapes"), PK_LIST))
        return DAMAGED(err, "'%s' has no list of param_shapes", l->models.at[0]->name);
    return 0;
}

static Pk *moments_of(const Loader *l, size_t rank, size_t group)
{
    const Pk *inner =
        state_of(l, rank, l->stage < 3 ? "base_optimizer_state" : "optimizer_state_dict");
    PkVec pairs = pk_pairs(pk_get(inner, "state"));
    for (size_t i = 0; i < pairs.n; i += 2)
        if (number_in(pairs.at[i]) == (int64_t)group)
            return pairs.at[i + 1];
    return pk_at(inner, group);
}

static Pk *weights_of(const Loader *l, size_t rank)
{
    return state_of(l, rank, l->stage < 3 ? "single_partition_of_fp32_groups" : "fp32_flat_groups");
}

/* Gives 1 if every rank has such a vector for every group. The name is empty for the weights.
 * Only the weights leave out the padding at the end of a group. */
static int add_flat(Loader *l, Str name, Err *err)
{
    size_t n = l->stage < 3 ? l->groups : l->ranks;
    Flat flat = {arena_str(&l->model->arena, name), DT_NONE, NEW_ARRAY(l->scratch, Rope *, n)};
    for (size_t i = 0; i < n; i++)
        flat.vectors[i] = rope_new(&l->model->arena);
    for (size_t rank = 0; rank < l->ranks; rank++) {
        for (size_t group = 0; group < l->groups; group++) {
            RankArchive *archive = l->optimizers.at[rank];
            const Tensor *weights, *vector;
            TRY(rank_tensor(archive, pk_at(weights_of(l, rank), group), &weights, err));
            vector = weights;
            if (name.n)
                TRY(rank_tensor(archive, pk_get(moments_of(l, rank, group), flat.name.at), &vector,
                                err));
            if (!weights || (!name.n && flat.dtype && weights->dtype != flat.dtype))
                return DAMAGED(err, "'%s' lacks its part of the weights", archive->name);
            uint64_t count = shape_count(weights->shape);
            if (!vector || vector->shape.rank != 1 || (flat.dtype && vector->dtype != flat.dtype) ||
                dtypes[vector->dtype].bits % 8 || shape_count(vector->shape) < count)
                return name.n ? 0 : DAMAGED(err, "the weights in '%s' are not flat", archive->name);
            flat.dtype = vector->dtype;
            rope_add(flat.vectors[l->stage < 3 ? group : rank],
                     (Span){vector->bytes, 0, count * dtype_width(flat.dtype)});
        }
    }
    PUSH(l->scratch, &l->flats, flat);
    return 1;
}

static int add_flats(Loader *l, Err *err)
{
    PkVec moments = pk_pairs(moments_of(l, 0, 0));
    if (!(l->groups = pk_count(weights_of(l, 0))))
        return DAMAGED(err, "'%s' lacks its part of the weights", l->optimizers.at[0]->name);
    TRY(add_flat(l, str(""), err));
    for (size_t i = 0; i < moments.n; i += 2) {
        Str name = pk_text(moments.at[i]);
        int found = name.n && !str_is(name, "step") ? add_flat(l, name, err) : 1;
        TRY(found);
        if (!found)
            model_warn(
                l->model,
                "the optimizer's '%.*s' is not laid out as the weights are, so it is not shown",
                STR_ARG(name));
    }
    return 0;
}

static int add_tensor(Loader *l, Item *folder, Str key, Layout layout, Blob *bytes, Err *err)
{
    Item *item = model_add_item(l->model, l->spread->part, folder, ITEM_TENSOR,
                                arena_str(&l->model->arena, key));
    item->flags = ITEM_FREE;
    TRY(model_add_plain(l->model, l->spread->part, layout.dtype, layout_shape(&layout), bytes,
                        &item->tensor, err));
    if (folder == l->model->root)
        *map_slot(l->scratch, &l->tensor_named, item->key) = item->tensor;
    else
        model_note(l->model, item, "kind", str("optimizer"));
    return 0;
}

static Item *add_folder(const Loader *l, Item *parent, Str key)
{
    Item *folder = model_add_item(l->model, l->spread->part, parent, ITEM_FOLDER,
                                  arena_str(&l->model->arena, key));
    folder->flags = ITEM_FREE | ITEM_OPEN;
    return folder;
}

/* zero_to_fp32 widens the buffers too. */
static int add_buffers(Loader *l, Err *err)
{
    const Pk *names = about_model(l, 0, "buffer_names");
    PkVec module = pk_pairs(about_model(l, 0, "module"));
    Map is_buffer = {0};
    for (size_t i = 0; i < pk_count(names); i++)
        *map_slot(l->scratch, &is_buffer, pk_text(pk_at(names, i))) = l;
    for (size_t i = 0; i < module.n; i += 2) {
        const Tensor *tensor = NULL;
        if (map_get(&is_buffer, pk_text(module.at[i])))
            TRY(rank_tensor(l->models.at[0], module.at[i + 1], &tensor, err));
        if (!tensor)
            continue;
        Layout layout = layout_of(tensor->dtype, tensor->shape);
        Blob *bytes = tensor->bytes;
        if (dtypes[layout.dtype].class == CLASS_FLOAT && layout.dtype != DT_FLOAT32) {
            Cast *cast = NEW(&l->model->arena, Cast);
            TRY(cast_init(cast, bytes, layout.dtype, DT_FLOAT32, ROUND_AS_TORCH, err));
            layout.dtype = DT_FLOAT32;
            bytes = &cast->blob;
        }
        TRY(add_tensor(l, l->model->root, pk_text(module.at[i]), layout, bytes, err));
    }
    return 0;
}

static int read_shape(const Loader *l, const Pk *name, const Pk *size, Layout *out, Err *err)
{
    uint64_t bytes;
    if (!torch_read_size(size, out))
        return DAMAGED(err, "'%s' gives '%.*s' no shape", l->models.at[0]->name,
                       STR_ARG(pk_text(name)));
    return shape_bytes(layout_shape(out), DT_FLOAT64, &bytes, err);
}

static int add_frozen(Loader *l, Err *err)
{
    PkVec shapes = pk_pairs(about_model(l, 0, "frozen_param_shapes"));
    Map *fragments = NEW_ARRAY(l->scratch, Map, l->models.n);
    for (size_t rank = 0; rank < l->models.n; rank++)
        fragments[rank] = pk_index(l->scratch, about_model(l, rank, "frozen_param_fragments"));
    for (size_t i = 0; i < shapes.n; i += 2) {
        Str name = pk_text(shapes.at[i]);
        Rope *rope = rope_new(&l->model->arena);
        Layout layout = {0};
        TRY(read_shape(l, shapes.at[i], shapes.at[i + 1], &layout, err));
        uint64_t count = shape_count(layout_shape(&layout));
        for (size_t rank = 0; rank < l->models.n; rank++) {
            const Tensor *part;
            TRY(rank_tensor(l->models.at[rank], map_get(&fragments[rank], name), &part, err));
            if (!part || (rank && part->dtype != layout.dtype) || dtypes[part->dtype].bits % 8 ||
                shape_count(part->shape) != (count + l->models.n - 1) / l->models.n)
                return DAMAGED(err, "'%s' lacks its part of '%.*s'", l->models.at[rank]->name,
                               STR_ARG(name));
            layout.dtype = part->dtype;
            rope_add(rope, blob_whole(part->bytes));
        }
        TRY(add_tensor(
            l, l->model->root, name, layout,
            blob_slice(&l->model->arena, (Span){&rope->blob, 0, count * dtype_width(layout.dtype)}),
            err));
    }
    return 0;
}

static int refuse_count(const Loader *l, Err *err)
{
    return DAMAGED(err,
                   "the shapes in '%s' do not add up to the weights in '%s' and the other ranks' "
                   "files, so they are of two saves",
                   l->models.at[0]->name, l->optimizers.at[0]->name);
}

/* Adds a parameter, with its moments, that starts at element `at` of a group or of every rank. */
static int add_parameter(Loader *l, Str name, Layout layout, size_t group, uint64_t *at, Err *err)
{
    size_t parts = l->stage < 3 ? 1 : l->ranks;
    uint64_t count = shape_count(layout_shape(&layout)), each = (count + parts - 1) / parts;
    Item *moments = l->flats.n > 1 ? add_folder(l, l->rest, name) : NULL;
    EACH (const Flat, flat, l->flats) {
        Rope *rope = rope_new(&l->model->arena);
        uint64_t width = dtype_width(layout.dtype = flat->dtype);
        for (size_t i = 0; i < parts; i++) {
            Span part = {&flat->vectors[l->stage < 3 ? group : i]->blob, *at * width,
                         MIN(each * width, count * width - rope->blob.size)};
            if (!within(part.off, part.len, part.blob->size))
                return refuse_count(l, err);
            rope_add(rope, part);
        }
        TRY(add_tensor(l, flat->name.n ? moments : l->model->root, flat->name.n ? flat->name : name,
                       layout, &rope->blob, err));
    }
    *at += each;
    return 0;
}

/* Up to stage 2, a group is rounded up to a multiple of twice the ranks. */
static bool uses_up(const Loader *l, size_t vector, uint64_t used)
{
    uint64_t unit = l->stage < 3 ? 2 * l->ranks : 1,
             held = l->flats.at->vectors[vector]->blob.size / dtype_width(l->flats.at->dtype);
    return (used + unit - 1) / unit == (held + unit - 1) / unit;
}

static int add_parameters(Loader *l, Err *err)
{
    const Pk *groups = about_model(l, 0, "param_shapes"),
             *paddings = l->stage < 3 ? state_of(l, 0, "param_alignment_paddings") : NULL;
    uint64_t at = 0;
    if (l->stage < 3 && pk_count(groups) != l->groups)
        return refuse_count(l, err);
    for (size_t group = 0; group < pk_count(groups); group++) {
        PkVec shapes = pk_pairs(pk_at(groups, group));
        at = l->stage < 3 ? 0 : at;
        for (size_t i = 0; i < shapes.n; i += 2) {
            int64_t padding = number_in(pk_at(pk_at(paddings, group), i / 2));
            Layout layout;
            TRY(read_shape(l, shapes.at[i], shapes.at[i + 1], &layout, err));
            TRY(add_parameter(l, pk_text(shapes.at[i]), layout, group, &at, err));
            at += (uint64_t)MIN(MAX(padding, (int64_t)0), (int64_t)LARGEST_TENSOR);
        }
        if (l->stage < 3 && !uses_up(l, group, at))
            return refuse_count(l, err);
    }
    for (size_t rank = 0; l->stage == 3 && rank < l->ranks; rank++)
        if (!uses_up(l, rank, at))
            return refuse_count(l, err);
    return 0;
}

static void add_ties(Loader *l)
{
    PkVec pairs = pk_pairs(about_model(l, 0, "shared_params"));
    for (size_t i = 0; i < pairs.n; i += 2) {
        Tensor *tensor = map_get(&l->tensor_named, pk_text(pairs.at[i + 1]));
        if (!tensor || map_get(&l->tensor_named, pk_text(pairs.at[i])))
            continue;
        Item *item = model_add_item(l->model, l->spread->part, l->model->root, ITEM_TENSOR,
                                    arena_str(&l->model->arena, pk_text(pairs.at[i])));
        item->flags = ITEM_FREE;
        item->tensor = tensor;
    }
}

/* What else the trainer has saved: its steps, its settings, and what its user has added. */
static int add_settings(Loader *l, Err *err)
{
    static const char *const shown[] = {
        "module",        "buffer_names",        "param_shapes",
        "shared_params", "frozen_param_shapes", "frozen_param_fragments"};
    RankArchive *archive = l->models.at[0];
    PkVec pairs = pk_pairs(archive->pickle.root);
    for (size_t i = 0; i < pairs.n; i += 2) {
        Item *from = NULL;
        bool wanted = true;
        for (size_t k = 0; k < COUNT(shown); k++)
            wanted &= !pk_is(pairs.at[i], shown[k]);
        if (wanted)
            TRY(rank_item(archive, archive->holder.model->root, pk_text(pairs.at[i]),
                          pairs.at[i + 1], &from, err));
        if (from)
            TRY(entries_adopt(
                l->spread,
                model_add_item(l->model, l->spread->part, l->rest, from->kind, from->key), from,
                err));
    }
    return 0;
}

static int load(Model *model, Part *part, Err *err)
{
    Loader l = {
        .model = model, .spread = spread_new(model, part), .scratch = arena_child(&model->arena)};
    model->root->flags |= ITEM_OPEN;
    l.rest = add_folder(&l, NULL, str("optimizer"));
    TRY(open_optimizers(&l, err));
    TRY(open_models(&l, err));
    TRY(add_flats(&l, err));
    TRY(add_buffers(&l, err));
    TRY(add_frozen(&l, err));
    TRY(add_parameters(&l, err));
    add_ties(&l);
    TRY(add_settings(&l, err));
    item_attach(l.rest, model->root);
    arena_free(l.scratch);
    return 0;
}

static int probe_folder(Probe *probe, const char *prefix, Err *err)
{
    return !prefix && rank_files(probe->disk, probe->path, OPTIMIZER_FILE).n;
}

/* A folder with no checkpoint of its own stands for the one that its file `latest` names. */
static int probe(Probe *probe, Err *err)
{
    enum { LONGEST_TAG = 255 };
    Source *latest;
    Str tag;
    if (probe->blob || probe->found.n ||
        !disk_has_file(probe->disk, path_join(probe->arena, probe->path, "latest")))
        return 0;
    TRY(disk_open(probe->disk, probe->arena, path_join(probe->arena, probe->path, "latest"),
                  &latest, err));
    TRY(blob_load(probe->arena,
                  (Span){&latest->blob, 0, MIN(latest->blob.size, (uint64_t)LONGEST_TAG)}, &tag,
                  err));
    tag = arena_str(probe->arena, text_trim(tag));
    if (!path_stays_inside(tag))
        return DAMAGED(err, "'latest' names '%s', which lies outside its folder", tag.at);
    probe->main = path_real(probe->disk->arena, path_join(probe->arena, probe->path, tag.at));
    TRY(disk_check_listed(probe->disk, probe->main, err));
    if (!rank_files(probe->disk, probe->main, OPTIMIZER_FILE).n)
        return FAIL(
            err, ENOEXEC,
            "'latest' names '%s', which is missing or has none of ZeRO's *_optim_states.pt files",
            tag.at);
    return 1;
}

const Format format_zero = {
    .name = "zero",
    .notes = TORCH_NOTES,
    .framework = TORCH_FRAMEWORK,
    .read_only = "it is a ZeRO checkpoint",
    .ties = true,
    .probe_folder = probe_folder,
    .probe = probe,
    .load = load,
    .verify = spread_verify,
    .check_replicas = spread_check_replicas,
};
