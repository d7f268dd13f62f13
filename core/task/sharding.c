#include "core/task/sharding.h"

#include "core/base/json.h"
#include "core/base/path.h"
#include "core/format/numbered.h"

#define INDEX_SUFFIX ".index.json"

typedef VEC(Item *) Roots;

bool sharding_names(const char *weights_name, const char *name)
{
    Str stem = path_stem(weights_name);
    ShardName shard;
    if (str_starts(str(name), weights_name))
        return !name[strlen(weights_name)] ||
               strcmp(name + strlen(weights_name), INDEX_SUFFIX) == 0;
    return shard_name_parse(name, &shard) && shard.before.n == stem.n + 1 &&
           strncmp(name, weights_name, stem.n) == 0 && name[stem.n] == '-' &&
           str_ends(shard.after, weights_name + stem.n);
}

static void attach_copy(Arena *arena, const Item *item, Item *folder)
{
    Item *copy = arena_copy(arena, item, sizeof *item);
    copy->first = copy->last = NULL;
    item_attach(copy, folder);
    EACH_CHILD (child, item)
        attach_copy(arena, child, copy);
}

/* A shard takes the tensors in their order while they fit, and at least one. Every shard gets
 * the strings of the metadata. */
static Roots cut(const Conversion *c)
{
    Roots roots = {0};
    uint64_t limit = c->request->shard_size ? c->request->shard_size : UINT64_MAX, used = 0;
    PUSH(c->arena, &roots, NEW(c->arena, Item));
    EACH_CHILD (item, c->export->root) {
        if (item->kind != ITEM_TENSOR)
            continue;
        if (used && used + item->tensor->bytes->size > limit) {
            PUSH(c->arena, &roots, NEW(c->arena, Item));
            used = 0;
        }
        used += item->tensor->bytes->size;
        attach_copy(c->arena, item, roots.at[roots.n - 1]);
    }
    EACH_CHILD (item, c->export->root)
        for (size_t i = 0; item->kind != ITEM_TENSOR && i < roots.n; i++)
            attach_copy(c->arena, item, roots.at[i]);
    return roots;
}

static void add_index(const Conversion *c, Roots roots)
{
    Json *root = json_new(c->arena, JSON_OBJECT), *metadata, *map;
    Buf text = {.arena = c->arena};
    uint64_t total = 0;
    json_set(c->arena, root, "metadata", metadata = json_new(c->arena, JSON_OBJECT));
    json_set(c->arena, root, "weight_map", map = json_new(c->arena, JSON_OBJECT));
    for (size_t i = 0; i < roots.n; i++) {
        EACH_CHILD (item, roots.at[i]) {
            if (item->kind != ITEM_TENSOR)
                continue;
            json_add(c->arena, map, item->key,
                     json_string(c->arena, str(c->out->files.at[i].name)));
            total += item->tensor->bytes->size;
        }
    }
    json_set(c->arena, metadata, "total_size", json_int(c->arena, (int64_t)total));
    json_print(&text, root, true);
    buf_byte(&text, '\n');
    PUSH(c->arena, &c->out->files,
         (OutputFile){arena_printf(c->arena, "%s" INDEX_SUFFIX, c->request->weights_name),
                      blob_memory(c->arena, buf_view(&text))});
}

int sharding_create(const Conversion *c, Err *err)
{
    const char *name = c->request->weights_name;
    Str stem = path_stem(name);
    Roots roots = cut(c);
    for (size_t i = 0; i < roots.n; i++) {
        OutputFile file = {roots.n == 1
                               ? name
                               : arena_printf(c->arena, "%.*s-%05zu-of-%05zu%s", STR_ARG(stem),
                                              i + 1, roots.n, name + stem.n),
                           NULL};
        c->export->root = roots.at[i];
        TRY(c->format->create(c->export, &file.content, err));
        PUSH(c->arena, &c->out->files, file);
    }
    if (roots.n > 1)
        add_index(c, roots);
    return 0;
}
