/* A sharded checkpoint: a JSON index whose weight_map says which file holds each tensor. Each
 * shard is a whole checkpoint of some other format, and is loaded as one more part. */
#include "core/base/json.h"
#include "core/base/path.h"
#include "core/base/text.h"
#include "core/format/impostor.h"
#include "core/format/numbered.h"
#include "core/format/parts.h"

#include <math.h>

/* The part's `own`: the shards' names in the index, by the index of their parts. */
typedef struct {
    StrVec names;
} Index;

static bool named_as_index(Str name)
{
    return strcasestr(name.at, ".index.") && str_ends_nocase(name, ".json");
}

static int read_index(Arena *arena, Blob *file, Str *text, Err *err)
{
    if (file->size > LARGEST_HEADER)
        return FAIL(err, EFBIG, "the index is larger than the limit of %d bytes", LARGEST_HEADER);
    return blob_load(arena, blob_whole(file), text, err);
}

static int parse_index(Arena *arena, Blob *file, Json **root, Json **map, Err *err)
{
    Str text;
    TRY(read_index(arena, file, &text, err));
    TRY(json_parse(arena, text, root, err));
    *map = json_get(*root, "weight_map");
    return json_type(*map) == JSON_OBJECT ? 0 : DAMAGED(err, "it has no weight_map");
}

/* The files that an index names. If it is damaged, they can only be looked for in its text. */
typedef struct {
    Map shards;
    Str damaged;
} Named;

static void *learn_shards(Disk *disk, const char *index)
{
    Named *named = NEW(disk->arena, Named);
    Arena *scratch = arena_child(disk->arena);
    Source *source;
    Json *root, *map = NULL;
    Err ignored;
    if (disk_open(disk, scratch, index, &source, &ignored) == 0 &&
        parse_index(scratch, &source->blob, &root, &map, &ignored) < 0 &&
        read_index(disk->arena, &source->blob, &named->damaged, &ignored) < 0)
        named->damaged = (Str){0};
    EACH_MEMBER (entry, map)
        if (!map_get(&named->shards, json_str(entry->value)))
            *map_slot(disk->arena, &named->shards, arena_str(disk->arena, json_str(entry->value))) =
                named;
    arena_free(scratch);
    return named;
}

static bool lists(Probe *probe, const char *index)
{
    const Named *named = disk_memo(probe->disk, index, learn_shards);
    Str name = str(path_name(probe->path));
    Buf quoted = {.arena = probe->arena};
    json_quote(&quoted, name);
    return named->damaged.n ? memmem(named->damaged.at, named->damaged.n, quoted.at, quoted.n)
                            : map_get(&named->shards, name);
}

static void *learn_indexes(Disk *disk, const char *folder)
{
    StrVec names = disk_list(disk, folder), *indexes = NEW(disk->arena, StrVec);
    EACH (const Str, name, names)
        if (named_as_index(*name))
            PUSH(disk->arena, indexes, *name);
    return indexes;
}

/* Listing a server's folder costs a request, which is spent only on a file that may well be a
 * shard. Where there is no list, the index is looked for under the name that it usually has. */
static StrVec possible_indexes(const Probe *probe, const char *folder)
{
    const char *name = path_name(probe->path), *ending = strrchr(name, '.');
    ShardName shard;
    bool is_numbered = shard_name_parse(name, &shard) && shard.before.n > 1 && ending;
    if (path_is_address(folder) && !is_numbered && !str_ends_nocase(str(name), ".safetensors"))
        return (StrVec){0};
    if (disk_check_listed(probe->disk, folder, &(Err){0}) == 0)
        return *(StrVec *)disk_memo(probe->disk, folder, learn_indexes);
    const char *usual = is_numbered ? arena_printf(probe->arena, "%.*s%s.index.json",
                                                   (int)shard.before.n - 1, shard.before.at, ending)
                                    : NULL;
    return disk_list_or_guess(probe->disk, folder, (const char *[]){usual, NULL});
}

static int probe(Probe *probe, Err *err)
{
    Disk *disk = probe->disk;
    if (!probe->blob)
        return 0;
    bool is_text = !memchr(probe->head.at, '\0', MIN(probe->head.n, (size_t)8));
    bool has_map = str_starts(text_trim(probe->head), "{") &&
                   memmem(probe->head.at, probe->head.n, "\"weight_map\"", 12);
    if (is_text && (has_map || named_as_index(str(path_name(probe->path)))))
        return 1;
    const char *folder = path_folder(disk->arena, probe->path);
    StrVec names = possible_indexes(probe, folder);
    for (size_t i = 0; i < names.n; i++) {
        const char *index = path_join(disk->arena, folder, names.at[i].at);
        if (lists(probe, index)) {
            probe->main = index;
            return 1;
        }
    }
    return 0;
}

static int load_shard(Model *model, Index *index, Str name, Err *err)
{
    TRY(format_check_path(name, "shard", "index", err));
    int rc = parts_load(model, path_folder(&model->arena, model->main), name.at, err);
    while (index->names.n < model->parts.n)
        PUSH(&model->arena, &index->names, name);
    return rc;
}

/* Whether the index puts a model's item in the shard that has it. */
static bool is_listed(const Index *index, const Map *shard_of, const Item *item)
{
    return item->part &&
           str_eq(index->names.at[item->part->index], json_str(map_get(shard_of, item->key)));
}

static int check_names(Model *model, const Index *index, Arena *scratch, Json *map, Err *err)
{
    Map held = {0}, shard_of = json_index(scratch, map);
    EACH_CHILD (item, model->root)
        if (is_listed(index, &shard_of, item))
            *map_slot(scratch, &held, item->key) = item;
    EACH_MEMBER (entry, map) {
        Str name = json_str(entry->key);
        if (map_get(&held, name))
            continue;
        if (!model->damage.n)
            TRY(model_tolerate(model,
                               DAMAGED(err, "it says that '%s' holds '%s', which that shard lacks",
                                       json_str(entry->value).at, name.at),
                               err));
        PUSH(&model->arena, &model->lost, arena_str(&model->arena, name));
    }
    return 0;
}

static int load(Model *model, Part *part, Err *err)
{
    Index *index = part->own = NEW(&model->arena, Index);
    Arena *scratch = arena_child(&model->arena);
    Json *root, *map;
    StrVec shards = {0};
    Map seen = {0};
    model->keystone = part->source;
    TRY(impostor_check(part->source, err));
    TRY(parse_index(scratch, &part->source->blob, &root, &map, err));
    EACH_MEMBER (entry, map) {
        Str name = json_str(entry->value);
        void **slot = map_slot(scratch, &seen, name);
        if (!*slot)
            PUSH(scratch, &shards, arena_str(&model->arena, name));
        *slot = map;
    }
    strvec_sort(&shards);
    format_prepare_files(model, path_folder(scratch, model->main), shards);
    for (size_t i = 0; i < shards.n; i++)
        TRY(model_tolerate(model, load_shard(model, index, shards.at[i], err), err));
    model->lost.n = 0;
    TRY(check_names(model, index, scratch, map, err));
    parts_merge(model);
    arena_free(scratch);
    return 0;
}

static int verify(const Part *part, Arena *arena, StrVec *faults, Err *err)
{
    Str text;
    TRY(read_index(arena, &part->source->blob, &text, err));
    int rc = json_check_strict(arena, text, err);
    if (rc == -EBADMSG)
        PUSH(arena, faults, str(arena_printf(arena, "the index: %s", err->msg)));
    return rc == -EBADMSG ? 0 : rc;
}

/* A total of zero or less is a placeholder, and so is one that a double cannot count exactly. */
static bool is_total(const Json *number)
{
    return (json_type(number) == JSON_INTEGER || json_type(number) == JSON_REAL) &&
           json_double(number) > 0 && json_double(number) < 0x1p53;
}

/* Published totals mean different things, so each moves by what the draft adds or takes away. One
 * that would fall below zero was wrong, and becomes the sum. A total keeps its type, as some
 * writers give a float or a string. */
static Json *total_after(Arena *arena, Json *total, uint64_t old_sum, uint64_t sum)
{
    Buf text = {.arena = arena};
    Json *number;
    if (json_type(total) == JSON_STRING &&
        json_parse(arena, json_str(total), &number, &(Err){0}) == 0 && is_total(number)) {
        json_print(&text, total_after(arena, number, old_sum, sum), false);
        return json_string(arena, buf_view(&text));
    }
    if (!is_total(total))
        return total;
    double moved = json_double(total) - (double)old_sum + (double)sum;
    moved = moved < 0 ? (double)sum : moved;
    if (json_type(total) == JSON_INTEGER)
        return json_int(arena, (int64_t)moved);
    buf_printf(&text, moved == floor(moved) ? "%.1f" : "%.17g", moved);
    return json_scalar(arena, JSON_REAL, buf_view(&text));
}

static void adjust_totals(const Draft *draft, Json *metadata)
{
    static const char *const totals[] = {"total_size", "total_parameters"};
    const Item *roots[] = {draft->model->root, draft->root};
    for (size_t t = 0; t < COUNT(totals); t++) {
        Json *total = json_get(metadata, totals[t]);
        uint64_t sums[2] = {0};
        for (size_t r = 0; r < COUNT(roots); r++)
            EACH_ITEM (item, roots[r])
                if (item->kind == ITEM_TENSOR)
                    sums[r] +=
                        t == 0 ? item->tensor->bytes->size : shape_count(item->tensor->shape);
        if (total && sums[0] != sums[1])
            json_set(draft->arena, metadata, totals[t],
                     total_after(draft->arena, total, sums[0], sums[1]));
    }
}

/* A shard that the index no longer names is removed, once it holds nothing. */
static int drop_unlisted(const Draft *draft, const bool *listed, Plan *plan, Err *err)
{
    EACH_CHILD (item, draft->root)
        if (item->part && !listed[item->part->index] && !(item->flags & ITEM_STRINGS))
            return REFUSE(
                err, "'%.*s' would be lost with its shard, which the index would no longer name",
                STR_ARG(item->key));
    Map unlisted = {0};
    for (size_t i = 1; i < draft->model->parts.n; i++)
        if (!listed[i])
            map_put_by_address(plan->arena, &unlisted, draft->model->parts.at[i]->source, plan);
    EACH (PlanFile, file, plan->files)
        if (map_get_by_address(&unlisted, file->old))
            file->content = NULL;
    return 0;
}

static int rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    const Index *index = part->own;
    Arena *arena = plan->arena;
    Json *root, *old, *map = json_new(arena, JSON_OBJECT);
    Buf before = {.arena = arena}, after = {.arena = arena};
    bool *listed = NEW_ARRAY(arena, bool, draft->model->parts.n);
    VEC(const Item *) items = {0};
    Map by_old_key = {0};
    TRY(parse_index(arena, &part->source->blob, &root, &old, err));
    json_print(&before, root, true);
    Map shard_of = json_index(arena, old);
    EACH_CHILD (item, draft->root)
        if (item->origin && is_listed(index, &shard_of, item->origin))
            *map_slot(arena, &by_old_key, item->origin->key) = item;
    EACH_MEMBER (entry, old)
        if (map_get(&by_old_key, json_str(entry->key)))
            PUSH(arena, &items, map_get(&by_old_key, json_str(entry->key)));
    EACH_CHILD (item, draft->root)
        if (!item->origin)
            PUSH(arena, &items, item);
    for (size_t i = 0; i < items.n; i++) {
        json_add(arena, map, items.at[i]->key,
                 json_string(arena, index->names.at[items.at[i]->part->index]));
        listed[items.at[i]->part->index] = true;
    }
    json_set(arena, root, "weight_map", map);
    adjust_totals(draft, json_get(root, "metadata"));
    json_print(&after, root, true);
    if (!str_eq(buf_view(&before), buf_view(&after))) {
        buf_byte(&after, '\n');
        plan_put(plan, part->source, blob_memory(arena, buf_view(&after)));
    }
    return drop_unlisted(draft, listed, plan, err);
}

const Format format_shards = {
    .name = "shards",
    .groups = true,
    .probe = probe,
    .load = load,
    .rewrite = rewrite,
    .verify = verify,
};
