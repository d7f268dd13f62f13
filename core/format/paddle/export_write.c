/* The files of an exported Paddle model, as a draft or an export has them. */
#include "core/base/path.h"
#include "core/format/paddle/export.h"
#include "core/format/paddle/record.h"
#include "core/pickle/pickle.h"

#include <stdlib.h>

typedef VEC(const Item *) Items;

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
    const ProgramCodec *codec;
    Program *program;
    if (!draft->fields.n && !c->renamed.n && !c->removed.n)
        return 0;
    TRY(export_read_program(plan->arena, plan->arena, source, &program, &codec, err));
    Str before = codec->save(plan->arena, program);
    for (size_t i = 0; i < draft->fields.n; i++)
        if (field_program(draft->fields.at[i].field) == draft->model->programs.at[index])
            apply_edit(plan->arena, codec, program, &draft->fields.at[i], c);
    for (size_t b = 0; b < program->blocks.n; b++)
        for (size_t i = 0; i < program->blocks.at[b]->vars.n; i++)
            if (program->blocks.at[b]->vars.at[i]->stored &&
                map_get(&c->removed, program->blocks.at[b]->vars.at[i]->name))
                codec->undeclare(program, program->blocks.at[b]->vars.at[i]);
    codec->rename(plan->arena, program, &c->renamed);
    Str after = codec->save(plan->arena, program);
    if (!str_eq(before, after))
        plan_put(plan, source, blob_memory(plan->arena, after));
    return 0;
}

/* jit.load wants every stored variable listed. */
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
    EACH_CHILD (item, draft->root) {
        if (item->origin)
            continue;
        Pk *entry = pk_new(p, PK_DICT);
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

static Items children_of(Arena *arena, const Item *folder, bool sorted)
{
    Items items = {0};
    EACH_CHILD (item, folder)
        PUSH(arena, &items, item);
    if (sorted && items.n)
        qsort(items.at, items.n, sizeof(Item *), by_key);
    return items;
}

static Blob *combine(Arena *arena, const Draft *draft, Items items)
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
        Blob *content = combine(plan->arena, draft, (Items){(const Item *[]){item}, 1, 1});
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
    if (export->params)
        plan_put(plan, export->params,
                 combine(plan->arena, draft,
                         children_of(plan->arena, draft->root, draft->model->declared)));
    if (export->folder)
        plan_separate(draft, export->folder, plan);
    for (size_t i = 0; i < export->programs.n; i++)
        TRY(plan_program(draft, i, export->programs.at[i], &changes, plan, err));
    return export->info ? plan_info(draft, export->info, &changes, plan, err) : 0;
}

/* The program's variables, found by their own names or by those that its .info gives them. */
static int match_program(Export *export, Items *items, Err *err)
{
    Arena *arena = export->arena;
    Source *source;
    Program *program;
    Pickle info = {0};
    Map by_name = {0};
    Str stem = path_stem(export->program);
    TRY(source_open(arena, export->program, &source, err));
    TRY(export_read_program(arena, arena, source, &program, NULL, err));
    if (source_open(arena,
                    arena_printf(arena, "%.*s.pdiparams.info",
                                 (int)(stem.at + stem.n - export->program), export->program),
                    &source, err) == 0)
        TRY(pickle_read(arena, &source->blob, 0, &info, err));
    Map entry_of = pk_index(arena, info.root);
    EACH_CHILD (item, export->root)
        if (item_note(item, "name"))
            *map_slot(arena, &by_name, *item_note(item, "name")) = item;
    EACH_CHILD (item, export->root)
        *map_slot(arena, &by_name, item->key) = item;

    Vars vars = export_stored_vars(arena, &program, 1, STORED_SOMETIMES);
    for (size_t i = 0; i < vars.n; i++) {
        const Var *var = vars.at[i];
        const Pk *structured = pk_get(map_get(&entry_of, var->name), "structured_name");
        const Item *item = structured ? map_get(&by_name, pk_text(structured)) : NULL;
        if (!item && !(item = map_get(&by_name, var->name)))
            return REFUSE(err, "the program declares '%.*s', and the input has no tensor for it",
                          STR_ARG(var->name));
        if (var->shape.value.type != VALUE_SHAPE ||
            !shape_fits(item->tensor->shape, var->shape.value.shape))
            return REFUSE(err,
                          "'%.*s' is %s, and the program declares '%.*s' as %s; nothing is "
                          "transposed or reshaped",
                          STR_ARG(item->key),
                          layout_text(item->tensor->dtype, item->tensor->shape).at,
                          STR_ARG(var->name), var_layout_text(var).at);
        PUSH(arena, items, item);
    }
    return 0;
}

int export_create(Export *export, Blob **out, Err *err)
{
    Items all = children_of(export->arena, export->root, true), items = {0};
    if (export->program)
        TRY(match_program(export, &items, err));
    else
        PUSH(export->arena, &export->remarks,
             "a combined file holds no names: its records are in the order of their names, and "
             "--program checks them against a program");
    if (export->program && items.n < all.n)
        PUSH(export->arena, &export->remarks,
             arena_printf(export->arena, "left out %zu tensors that the program does not declare",
                          all.n - items.n));
    *out = combine(export->arena, NULL, export->program ? items : all);
    return 0;
}
