/* The files of an exported Paddle model, as a draft has them. */
#include "core/base/path.h"
#include "core/format/paddle/export.h"
#include "core/format/paddle/record.h"
#include "core/format/paddle/rules.h"
#include "core/pickle/pickle.h"

#include <stdlib.h>

/* What a draft does to the set of stored variables. */
typedef struct {
    Map renamed; /* old name to new, as a Str */
    Map added;   /* name to item */
    Map removed; /* name to the model's item */
} Changes;

static Changes find_changes(const Draft *draft)
{
    Changes c = {0};
    EACH_CHILD (item, draft->root) {
        if (!item->origin)
            *map_slot(draft->arena, &c.added, item->key) = item;
        else if (!str_eq(item->key, item->origin->key))
            *map_slot(draft->arena, &c.renamed, item->origin->key) = &item->key;
    }
    EACH_CHILD (item, draft->model->root)
        if (!draft_kept(draft, item))
            *map_slot(draft->arena, &c.removed, item->key) = item;
    return c;
}

static void apply_edit(Arena *arena, const ProgramCodec *codec, Program *program,
                       const FieldEdit *edit, const Changes *c)
{
    const Field *field = program->fields.at[edit->field->id];
    for (size_t i = 0; field->role == ROLE_INPUT && i < edit->value.list.n; i++) {
        const Item *item = map_get(&c->added, edit->value.list.at[i].text);
        if (item && !block_find_var(program->blocks.at[0], item->key, NULL))
            codec->declare(arena, program, item->key, item->tensor->dtype, item->tensor->shape);
    }
    codec->set(arena, field, &edit->value);
}

static int plan_program(const Draft *draft, size_t index, Source *source, const Changes *c,
                        Plan *plan, Err *err)
{
    const Surgery *surgery = &draft->surgeries[index];
    const ProgramCodec *codec;
    Program *program;
    if (!draft->fields.n && !surgery_changes(surgery))
        return 0;
    Arena *scratch = arena_child(plan->arena);
    TRY(export_read_program(scratch, scratch, source, &program, &codec, err));
    Str before = codec->save(scratch, program);
    EACH (const FieldEdit, edit, draft->fields)
        if (field_program(edit->field) == surgery->program)
            apply_edit(scratch, codec, program, edit, c);
    codec->operate(scratch, program, surgery);
    Str after = codec->save(plan->arena, program);
    if (!str_eq(before, after))
        plan_put(plan, source, blob_memory(plan->arena, after));
    arena_free(scratch);
    return 0;
}

/* jit.load wants every stored variable listed, and paddle.load a structured name of its own for
 * each. */
static int plan_info(const Draft *draft, Source *source, const Changes *c, Plan *plan, Err *err)
{
    Pickle info, *p = &info;
    Map present = {0};
    if (!c->renamed.n && !c->added.n && !c->removed.n)
        return 0;
    TRY(pickle_read(plan->arena, &source->blob, 0, p, err));
    EACH_CHILD (item, draft->root)
        *map_slot(plan->arena, &present, item->key) = item;
    for (size_t i = 0; i < info.root->items.n; i += 2) {
        Pk **key = &info.root->items.at[i];
        Str name = str("");
        if (pk_is_string(*key))
            TRY(pk_load(p, *key, &name, err));
        const Str *renamed = map_get(&c->renamed, name);
        const Item *holder = map_get(&present, name);
        if (renamed)
            *key = pk_string(p, pk_is_kind(*key, PK_STR8) ? PK_STR8 : PK_STR, *renamed);
        else if (holder ? !holder->origin || !str_eq(holder->origin->key, name)
                        : map_get(&c->removed, name) != NULL)
            *key = NULL;
    }
    pk_compact(info.root);
    Map taken = {0};
    for (size_t i = 1; i < info.root->items.n; i += 2)
        *map_slot(plan->arena, &taken, pk_text(pk_get(info.root->items.at[i], "structured_name"))) =
            p;
    EACH_CHILD (item, draft->root) {
        if (item->origin)
            continue;
        Str name = item->key;
        for (unsigned n = 2; map_get(&taken, name); n++)
            name = str(arena_printf(plan->arena, "%.*s_%u", STR_WHOLE(item->key), n));
        *map_slot(plan->arena, &taken, name) = p;
        Pk *entry = pk_new(p, PK_DICT);
        pk_put(p, entry, pk_str(p, "structured_name"), pk_string(p, PK_STR, name));
        pk_put(p, entry, pk_str(p, "stop_gradient"), pk_bool(p, false));
        pk_put(p, entry, pk_str(p, "trainable"), pk_bool(p, true));
        pk_put(p, info.root, pk_string(p, PK_STR, item->key), entry);
    }
    Rope *rope = rope_new(plan->arena);
    plan_put(plan, source, &rope->blob);
    return pickle_write(p, NULL, NULL, rope, err);
}

static int by_key(const void *a, const void *b)
{
    return str_cmp((*(const Item *const *)a)->key, (*(const Item *const *)b)->key);
}

Items export_children(Arena *arena, const Item *folder, bool sorted)
{
    Items items = {0};
    EACH_CHILD (item, folder)
        PUSH(arena, &items, item);
    if (sorted && items.n)
        qsort(items.at, items.n, sizeof(Item *), by_key);
    return items;
}

Blob *export_combine(Arena *arena, const Draft *draft, Items items)
{
    Rope *rope = rope_new(arena);
    for (size_t i = 0; i < items.n; i++)
        record_write(draft, items.at[i], rope);
    return &rope->blob;
}

static void plan_separate(const Draft *draft, const char *folder, Plan *plan)
{
    Map file_of = {0};
    EACH_CHILD (item, draft->model->root)
        *map_slot(plan->arena, &file_of, item->key) = ((Record *)item->own)->source;
    EACH_CHILD (item, draft->root) {
        Blob *content = export_combine(plan->arena, draft, (Items){(const Item *[]){item}, 1, 1});
        void **old = map_slot(plan->arena, &file_of, item->key);
        if (*old)
            plan_put(plan, *old, content);
        else
            plan_create(plan, path_join(plan->arena, folder, arena_str(plan->arena, item->key).at),
                        content);
        *old = NULL;
    }
    EACH_CHILD (item, draft->model->root)
        if (map_get(&file_of, item->key))
            plan_put(plan, map_get(&file_of, item->key), NULL);
}

int export_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    const PaddleExport *export = part->own;
    Changes changes = find_changes(draft);
    EACH_CHILD (item, draft->root)
        if (!item->origin && draft->model->programs.n)
            TRY(paddle_check_dtype(draft->model->programs.at[0], item->tensor->dtype, err));
    for (size_t i = 0; i < export->copies.n; i++)
        TRY(format_plan_patched(export->copies.at[i], draft, plan, err));
    if (export->params)
        plan_put(plan, export->params,
                 export_combine(plan->arena, draft,
                                export_children(plan->arena, draft->root, draft->model->declared)));
    if (export->folder)
        plan_separate(draft, export->folder, plan);
    for (size_t i = 0; i < export->programs.n; i++)
        TRY(plan_program(draft, i, export->programs.at[i], &changes, plan, err));
    return export->info ? plan_info(draft, export->info, &changes, plan, err) : 0;
}
