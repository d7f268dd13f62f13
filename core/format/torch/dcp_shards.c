/* What torch's HuggingFaceStorageWriter saves from several ranks: safetensors files, each of which
 * says in its metadata where its pieces start. Nothing says how large a whole tensor is. */
#include "core/base/json.h"
#include "core/base/path.h"
#include "core/format/entries.h"
#include "core/format/sets.h"
#include "core/format/torch/types.h"

#include <inttypes.h>

#define SHARD "shard-#-model-#-of-#.safetensors"
#define STARTS "DCP_SHARDING_INFO"

enum { RANK, NUMBER, OF };

typedef struct {
    Holder file;
    const Tensor *tensor;
    const int64_t *start;
} Found;

typedef struct {
    Str key;
    VEC(Found) pieces;
} Known;

typedef struct {
    Spread *spread;
    Arena *scratch;
    Map known_as;
    VEC(Known *) known;
} Loader;

static const Item *starts_in(const Model *file)
{
    EACH_ITEM (item, file->root)
        if (item->kind == ITEM_VALUE && str_is(item->key, STARTS))
            return item;
    return NULL;
}

static int read_starts(Arena *arena, const Holder *file, Json **out, Err *err)
{
    const Item *starts = starts_in(file->model);
    if (!starts || json_parse(arena, starts->field->value.text, out, err) < 0 ||
        json_type(*out) != JSON_OBJECT)
        return DAMAGED(err, "'%s' has no " STARTS " that can be read", path_name(file->file->path));
    return 0;
}

static int read_shard(Loader *l, Str name, Err *err)
{
    Holder file;
    Json *starts;
    TRY(spread_load(l->spread, name, &file, err));
    TRY(read_starts(l->scratch, &file, &starts, err));
    Map start_of = json_index(l->scratch, starts);
    EACH_CHILD (item, file.model->root) {
        if (item->kind != ITEM_TENSOR)
            continue;
        Json *offsets = json_get(map_get(&start_of, item->key), "saved_offsets");
        size_t rank = item->tensor->shape.rank;
        int64_t *start = NEW_ARRAY(l->scratch, int64_t, rank);
        bool valid = json_type(offsets) == JSON_ARRAY && json_count(offsets) == rank;
        for (size_t k = 0; valid && k < rank; k++)
            valid = json_type(json_at(offsets, k)) == JSON_INTEGER &&
                    (uint64_t)(start[k] = json_int64(json_at(offsets, k))) <= LARGEST_TENSOR;
        if (!valid)
            return DAMAGED(err, "'%.*s' does not say where its piece of '%.*s' starts",
                           STR_ARG(name), STR_ARG(item->key));
        Known **known = (Known **)map_slot(l->scratch, &l->known_as, item->key);
        if (!*known) {
            *known = arena_copy(l->scratch, &(Known){.key = item->key}, sizeof(Known));
            PUSH(l->scratch, &l->known, *known);
        }
        PUSH(l->scratch, &(*known)->pieces, (Found){file, item->tensor, start});
    }
    return 0;
}

static int gather(Loader *l, const Known *known, Tensor **out, Err *err)
{
    const Tensor *first = known->pieces.at[0].tensor;
    Layout layout = {first->dtype, first->shape.rank, {0}};
    Whole *whole;
    EACH (const Found, piece, known->pieces) {
        if (piece->tensor->dtype != layout.dtype || piece->tensor->shape.rank != layout.rank)
            return DAMAGED(err, "'%s' gives it another dtype or rank, so it may be of another save",
                           path_name(piece->file.file->path));
        for (size_t k = 0; k < layout.rank; k++)
            layout.dim[k] = MAX(layout.dim[k], piece->start[k] + MIN(piece->tensor->shape.dim[k],
                                                                     (int64_t)LARGEST_TENSOR));
    }
    TRY(whole_new(l->spread, known->key, layout.dtype, layout_shape(&layout), &whole, err));
    EACH (const Found, piece, known->pieces) {
        Box box;
        TRY(whole_box(whole, piece->file, piece->tensor, piece->start, piece->tensor->shape.dim,
                      &box, err));
        PUSH(&l->spread->model->arena, &whole->gathering.boxes, box);
    }
    return whole_finish(whole, out, err);
}

/* Ranks count from 1. A rank need not have a part in each of the numbered files. */
static int check_numbers(Arena *arena, RankFiles shards, Err *err)
{
    Map numbers = {0};
    uint64_t rank = 0, of = shards.at[0].number[OF];
    EACH (const RankFile, shard, shards) {
        if (shard->number[OF] != of)
            return DAMAGED(err, "'%s' and '%s' are of different saves", shards.at[0].name.at,
                           shard->name.at);
        if (shard->number[RANK] > rank + 1)
            return DAMAGED(err, "the file 'shard-%05" PRIu64 "%s' is missing", rank + 1,
                           strstr(shard->name.at, "-model"));
        rank = shard->number[RANK];
        *map_slot(arena, &numbers, (Str){(char *)&shard->number[NUMBER], sizeof of}) = arena;
    }
    for (uint64_t n = 1; n <= of; n++)
        if (!map_get(&numbers, (Str){(char *)&n, sizeof n}))
            return DAMAGED(err,
                           "the files 'shard-*-model-%05" PRIu64 "-of-%05" PRIu64
                           ".safetensors' are missing",
                           n, of);
    return 0;
}

static int load(Model *model, Part *part, Err *err)
{
    Loader l = {.spread = spread_new(model, part), .scratch = arena_child(&model->arena)};
    EntryTree tree = {.spread = l.spread, .scratch = l.scratch};
    RankFiles shards = rank_files(model->disk, model->main, SHARD);
    TRY(shards.n ? check_numbers(l.scratch, shards, err) : DAMAGED(err, "its files are missing"));
    EACH (const RankFile, shard, shards)
        TRY(read_shard(&l, shard->name, err));
    for (size_t i = 0; i < l.known.n; i++) {
        const Known *known = l.known.at[i];
        Item *item;
        TRY(entries_add(&tree, known->key, NULL, ITEM_TENSOR, &item, err));
        int rc = gather(&l, known, &item->tensor, err);
        if (rc < 0)
            return FAIL_WITHIN(err, rc, "'%.*s', of which '%s' has a piece", STR_ARG(known->key),
                               path_name(known->pieces.at[0].file.file->path));
    }
    entries_finish(&tree, false);
    model_set_patched_keystone(model, model->sources.at[0]);
    arena_free(l.scratch);
    return 0;
}

static int rename_starts(SpreadWriter *w, const Fates *fates, const Holder *file, Err *err)
{
    Json *old, *fresh = json_new(w->arena, JSON_OBJECT);
    Buf text = {.arena = w->arena};
    bool changes = false;
    TRY(read_starts(w->arena, file, &old, err));
    EACH_MEMBER (member, old) {
        const Fate *fate = map_get(&fates->of_key, json_str(member->key));
        changes |= fate && (fate->moves || !fate->item);
        if (fate && fate->item)
            json_add(w->arena, fresh, fate->key, member->value);
    }
    if (!changes)
        return 0;
    Draft *inner = spread_inner_draft(w, file);
    json_print(&text, fresh, false);
    draft_set_value(inner, draft_item(inner, starts_in(file->model)),
                    value_str(VALUE_STRING, buf_view(&text)));
    return 0;
}

static int rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    const Spread *spread = part->own;
    SpreadWriter w = {.arena = plan->arena, .draft = draft};
    Fates fates;
    TRY(fates_find(draft, &fates, err));
    TRY(fates_write_files(&fates, spread, &w, err));
    EACH (const Holder, file, spread->files)
        TRY(rename_starts(&w, &fates, file, err));
    TRY(spread_settle(&w, err));
    spread_plan(&w, plan);
    return 0;
}

/* The files of rank 1 alone are plain safetensors files, and open as such. */
static int probe_folder(Probe *probe, const char *prefix, Err *err)
{
    RankFiles shards = prefix ? (RankFiles){0} : rank_files(probe->disk, probe->path, SHARD);
    return shards.n && shards.at[shards.n - 1].number[RANK] > 1;
}

const Format format_torch_dcp_shards = {
    .name = "dcp-safetensors",
    .framework = TORCH_FRAMEWORK,
    .probe_folder = probe_folder,
    .load = load,
    .holds = entries_hold_no_more,
    .patch = spread_patch,
    .rewrite = rewrite,
    .verify = spread_verify,
    .check_replicas = spread_check_replicas,
};
