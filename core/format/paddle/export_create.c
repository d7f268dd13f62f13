/* A new combined file, and choosing the tensors for it that a program declares. */
#include "core/base/path.h"
#include "core/format/paddle/export.h"
#include "core/format/paddle/rules.h"
#include "core/pickle/pickle.h"

/* A variable of the program. */
typedef struct {
    const Var *var;
    Str key; /* its key in its layer's state dict, or empty if that is not known */
} Wanted;

typedef struct {
    Export *export;
    Arena *arena;
    VEC(Wanted) wanted;
    bool are_copies;     /* each variable is a copy, whose name tells its original's */
    Map by_key, by_name; /* the input's tensors; `by_name` has SEVERAL where two have one name */
} Matcher;

static const Item SEVERAL;

static int read_wanted(Matcher *m, Err *err)
{
    Disk *disk = disk_new(m->arena);
    const char *path;
    TRY(disk_reach(disk, m->export->program, &path, err));
    Str stem = path_stem(path);
    Source *source;
    Program *program;
    Pickle info = {0};
    TRY(disk_check(disk, disk_open(disk, m->arena, path, &source, err), err));
    TRY(export_read_program(m->arena, m->arena, source, &program, NULL, err));
    if (disk_open(
            disk, m->arena,
            arena_printf(m->arena, "%.*s.pdiparams.info", (int)(stem.at + stem.n - path), path),
            &source, err) == 0)
        TRY(pickle_read(m->arena, &source->blob, 0, &info, err));
    TRY(disk_check(disk, 0, err));
    Map entry_of = pk_index(m->arena, info.root);
    Vars vars = export_stored_vars(m->arena, &program, 1, STORED_SOMETIMES);
    Map originals = {0};
    for (size_t i = 0; i < vars.n; i++)
        *map_slot(m->arena, &originals, paddle_original_name(vars.at[i]->name)) = m;
    m->are_copies = originals.n == vars.n;
    for (size_t i = 0; i < vars.n; i++)
        PUSH(m->arena, &m->wanted,
             (Wanted){vars.at[i],
                      pk_text(pk_get(map_get(&entry_of, vars.at[i]->name), "structured_name"))});
    return 0;
}

static void index_input(Matcher *m)
{
    EACH_CHILD (item, m->export->root) {
        *map_slot(m->arena, &m->by_key, item->key) = item;
        if (!item_note(item, "name"))
            continue;
        const Item **named =
            (const Item **)map_slot(m->arena, &m->by_name, *item_note(item, "name"));
        *named = *named && (*named)->tensor != item->tensor ? &SEVERAL : item;
    }
}

static const Item *with_key(const Matcher *m, Str prefix, Str key)
{
    return map_get(&m->by_key, str(arena_printf(m->arena, "%.*s%.*s", (int)prefix.n, prefix.at,
                                                (int)key.n, key.at)));
}

static const Item *with_name(const Matcher *m, const Var *var)
{
    Str names[] = {var->name, m->are_copies ? paddle_original_name(var->name) : var->name};
    const Item *item = NULL;
    for (size_t i = 0; i < 2 * COUNT(names) && !item; i++)
        item = map_get(i % 2 ? &m->by_name : &m->by_key, names[i / 2]);
    return item;
}

static bool fits(const Item *item, const Var *var)
{
    return item && var->shape.value.type == VALUE_SHAPE &&
           shape_fits(item->tensor->shape, var->shape.value.shape);
}

/* With no .info, each variable's key is found through Paddle's own name for it. The first part that
 * all the keys share is dropped, so that a sibling of the layer that they are in is noticed. */
static void infer_keys(Matcher *m)
{
    Str prefix = {0};
    EACH (const Wanted, w, m->wanted) {
        const Item *item = with_name(m, w->var);
        const char *dot = item && item != &SEVERAL ? memchr(item->key.at, '.', item->key.n) : NULL;
        if (w->key.n || !dot || str_eq(item->key, w->var->name))
            return;
        Str own = {item->key.at, (size_t)(dot + 1 - item->key.at)};
        if ((prefix.n && !str_eq(own, prefix)) || !memchr(dot + 1, '.', item->key.n - own.n))
            return;
        prefix = own;
    }
    EACH (Wanted, w, m->wanted)
        w->key = str_from(with_name(m, w->var)->key, prefix.n);
}

/* The prefixes under which the input has every known key, with its shape. */
static StrVec find_prefixes(const Matcher *m)
{
    StrVec found = {0};
    const Wanted *first = NULL;
    EACH (const Wanted, w, m->wanted)
        first = first || !w->key.n ? first : w;
    for (const Item *item = first ? m->export->root->first : NULL; item; item = item->next) {
        Str prefix = {item->key.at, item->key.n - MIN(item->key.n, first->key.n)};
        bool all = str_eq(str_from(item->key, prefix.n), first->key) &&
                   (!prefix.n || str_ends(prefix, "."));
        for (size_t i = 0; all && i < m->wanted.n; i++)
            all = !m->wanted.at[i].key.n ||
                  fits(with_key(m, prefix, m->wanted.at[i].key), m->wanted.at[i].var);
        if (all)
            PUSH(m->arena, &found, prefix);
    }
    strvec_sort(&found);
    return found;
}

static int choose_prefix(Matcher *m, Str *out, Err *err)
{
    infer_keys(m);
    StrVec found = find_prefixes(m);
    *out = found.n ? found.at[0] : str("");
    if (out->n && found.n > 1)
        return REFUSE(
            err,
            "the program's parameters fit under both '%.*s' and '%.*s'; remove the tensors "
            "that are not meant from a copy, and convert that",
            STR_ARG(found.at[0]), STR_ARG(found.at[1]));
    if (out->n)
        PUSH(m->arena, &m->export->remarks,
             arena_printf(m->arena, "took the program's parameters from under '%.*s'",
                          STR_ARG(*out)));
    return 0;
}

static int match(const Matcher *m, Str prefix, const Wanted *w, const Item **out, Err *err)
{
    const Var *var = w->var;
    const Item *item = w->key.n ? with_key(m, prefix, w->key) : NULL;
    if (!(*out = item = item ? item : with_name(m, var)) || item == &SEVERAL)
        return REFUSE(err, "the program declares '%.*s', and the input has %s for it",
                      STR_ARG(var->name), item ? "several tensors" : "no tensor");
    if (fits(item, var) && item->tensor->dtype == var->dtype.value.integer)
        return 0;
    return REFUSE(err, "'%.*s' is %s, and the program declares '%.*s' as %s; %s",
                  STR_ARG(item->key), layout_text(item->tensor->dtype, item->tensor->shape).at,
                  STR_ARG(var->name), var_layout_text(var).at,
                  fits(item, var) ? "its ops would not run on another dtype"
                                  : "nothing is transposed or reshaped");
}

static int match_program(Export *export, Items *items, Err *err)
{
    Matcher m = {.export = export, .arena = export->arena};
    Map used = {0};
    Str prefix;
    size_t unused = 0;
    const char *first = NULL;
    TRY(read_wanted(&m, err));
    index_input(&m);
    TRY(choose_prefix(&m, &prefix, err));
    EACH (const Wanted, w, m.wanted) {
        const Item *item;
        TRY(match(&m, prefix, w, &item, err));
        PUSH(m.arena, items, item);
        map_put_by_address(m.arena, &used, item->tensor, item);
    }
    EACH_CHILD (item, export->root)
        if (!map_get_by_address(&used, item->tensor) && unused++ == 0)
            first = item_label(m.arena, item);
    export_remark(
        export,
        arena_printf(m.arena, "left out %zu tensors that the program does not declare", unused),
        first, unused);
    return 0;
}

int export_create(Export *export, Blob **out, Err *err)
{
    Items items = {0};
    if (export->program) {
        TRY(match_program(export, &items, err));
    } else {
        items = export_children(export->arena, export->root, true);
        PUSH(export->arena, &export->remarks,
             "a combined file holds no names: its records are in the order of their names, and "
             "--program checks them against a program");
    }
    *out = export_combine(export->arena, NULL, items);
    return 0;
}
