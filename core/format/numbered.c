/* The folder is the checkpoint. One shard that is named by itself opens alone. */
#include "core/format/numbered.h"

#include "core/base/path.h"
#include "core/format/parts.h"

#include <ctype.h>
#include <stdlib.h>

enum { MOST_SHARDS = 100000 };

bool shard_name_parse(const char *name, ShardName *out)
{
    for (const char *of = name; (of = strcasestr(of, "-of-")); of++) {
        const char *start = of;
        while (start > name && isdigit((uint8_t)start[-1]))
            start--;
        if (start == of || !isdigit((uint8_t)of[4]))
            continue;
        *out = (ShardName){{name, (size_t)(start - name)},
                           str(of),
                           (int)(of - start),
                           strtoul(start, NULL, 10),
                           strtoul(of + 4, NULL, 10)};
        return out->count > 1 && out->count <= MOST_SHARDS && out->number <= out->count;
    }
    return false;
}

static bool same_set(const ShardName *a, const ShardName *b)
{
    return str_eq(a->before, b->before) && str_eq(a->after, b->after);
}

/* Every checkpoint in the folder must be a shard of one set. */
static int probe(Probe *probe, Err *err)
{
    ShardName first, other;
    for (size_t i = 0; i < probe->found.n; i++)
        if (!shard_name_parse(path_name(probe->found.at[i].at), i ? &other : &first) ||
            (i && !same_set(&first, &other)))
            return 0;
    return probe->found.n > 1;
}

/* Other numbered files, such as notes on the shards, may lie beside them. */
static int find_set(Model *model, ShardName *out, Err *err)
{
    StrVec names = disk_list(model->disk, model->main);
    for (size_t i = 0; i < names.n; i++) {
        if (path_is_backup(names.at[i]) || !shard_name_parse(names.at[i].at, out))
            continue;
        Arena *scratch = arena_child(&model->arena);
        const Format *format = NULL;
        Source *source;
        Probe probe;
        if (disk_open(model->disk, scratch, path_join(scratch, model->main, names.at[i].at),
                      &source, err) == 0 &&
            probe_start(&probe, model->disk, scratch, source, err) == 0)
            format_probe(&probe, false, &format, err);
        arena_free(scratch);
        if (format)
            return 0;
    }
    return DAMAGED(err, "its shards are missing");
}

static int check_names(Model *model, Err *err)
{
    Arena *scratch = arena_child(&model->arena);
    Map holder = {0};
    EACH_CHILD (item, model->root) {
        const Part **part = (const Part **)map_slot(scratch, &holder, item->key);
        if (*part && *part != item->part && !(item->flags & ITEM_STRINGS))
            return FAIL(err, ENOTUNIQ,
                        "'%s' and '%s' both have '%.*s', so they are not shards of one checkpoint; "
                        "name one file",
                        path_name((*part)->source->path), path_name(item->part->source->path),
                        STR_ARG(item->key));
        *part = item->part;
    }
    arena_free(scratch);
    return 0;
}

/* Most sets count from 1, and some from 0. */
static int load(Model *model, Part *part, Err *err)
{
    ShardName set;
    TRY(find_set(model, &set, err));
    StrVec names = {0};
    for (unsigned long i = 0, first = set.number > 0; i < set.count; i++)
        PUSH(&model->arena, &names,
             str(arena_printf(&model->arena, "%.*s%0*lu%s", STR_ARG(set.before), set.width,
                              first + i, set.after.at)));
    format_prepare_files(model, model->main, names);
    EACH (const Str, name, names)
        TRY(model_tolerate(model, parts_load(model, model->main, name->at, err), err));
    TRY(check_names(model, err));
    parts_merge(model);
    if (model->parts.n > 1)
        model_set_patched_keystone(model, model->parts.at[1]->source);
    return 0;
}

/* There is no index to write. A shard that is emptied stays, or the numbers would have a gap. */
static int rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    return 0;
}

const Format format_numbered = {
    .name = "numbered-shards",
    .groups = true,
    .probe = probe,
    .load = load,
    .rewrite = rewrite,
};
