/* What paddle.save and static.save write: one pickle, with NumPy arrays for tensors. */
#include "core/format/format.h"
#include "core/format/paddle/proto.h"
#include "core/format/paddle/record.h"
#include "core/format/paddle/slices.h"
#include "core/pickle/tree.h"

#include <inttypes.h>

#define NAME_TABLE "StructuredToParameterName@@"

/* A pickle with Paddle's own bookkeeping taken out of its root. */
typedef struct {
    Pickle pickle;
    Slices slices;
    Pk *table_key, *table; /* from a state dict's keys to Paddle's names for them; or NULL */
    Map name_of;           /* the same */
    bool has_pairs;        /* its tensors are (name, array) */
} Saved;

/* A Tensor outside a state dict: tuple((name, array)). */
static Pk *as_pair(const Pk *node)
{
    NumpyArray array;
    Pk *pair = pk_calls(node, "builtins.tuple") ? pk_arg(node, 0) : NULL;
    return pk_count(pair) == 2 && pk_is_string(pk_at(pair, 0)) &&
                   numpy_array(pk_at(pair, 1), &array)
               ? pair
               : NULL;
}

/* The call of eval is matched, like any other, and never made. */
static Pk **unwrap(Pk *node)
{
    if (as_pair(node))
        return &as_pair(node)->items.at[1];
    if (pk_calls(node, "paddle.framework.io_utils._reconstruct_dense_tensor_data") &&
        pk_arg(node, 0))
        return &node->args->items.at[0];
    PkVec scope = pk_calls(node, "builtins.eval") && pk_is(pk_arg(node, 0), "data")
                      ? pk_pairs(pk_arg(node, 1))
                      : (PkVec){0};
    return scope.n == 2 && pk_is(scope.at[0], "data") ? &scope.at[1] : NULL;
}

/* A dict of integers that has a name in the table is a Vocab. */
static int add_vocab(Walk *walk, Item *folder, Str key, Pk *node, Err *err)
{
    const Saved *saved = walk->context;
    if (walk->depth != 1 || node->kind != PK_DICT || !map_get(&saved->name_of, key))
        return 0;
    TRY(pickle_spend(&walk->values, node->items.n, err));
    Word *words = NEW_ARRAY(walk->pickle->arena, Word, node->items.n / 2);
    for (size_t i = 0; i < node->items.n / 2; i++) {
        Pk *token = node->items.at[2 * i], *id = node->items.at[2 * i + 1];
        if (!pk_is_string(token) || id->kind != PK_INT)
            return 0;
        words[i].id = id->integer;
        TRY(pk_load(walk->pickle, token, &words[i].token, err));
    }
    Item *item = walk_add_item(walk, folder, ITEM_VALUE, key);
    item->field = NEW(&walk->model->arena, Field);
    item->field->value =
        value_str(VALUE_TEXT, vocab_text(&walk->model->arena, words, node->items.n / 2));
    return 1;
}

static int create_tensor(Edit *edit, const Item *item, Pk **out, Err *err)
{
    Pickle *p = edit->pickle;
    TRY(edit_new_array(edit, item->tensor, out, err));
    /* Beside a pair, a bare array would load as an array and not as a Tensor. */
    if (((Saved *)edit->context)->has_pairs)
        *out = pk_call(p, pk_global(p, "builtins", "tuple"),
                       PK_TUPLE_OF(p, PK_TUPLE_OF(p, pk_string(p, PK_STR, item->key), *out)));
    return 0;
}

static const Dialect dialect = {
    .unwrap = unwrap, .add = add_vocab, .create = create_tensor, .bfloat16_as_uint16 = true};

static int take_table(Saved *saved, Err *err)
{
    Pickle *p = &saved->pickle;
    PkVec pairs = pk_pairs(p->root);
    for (size_t i = 0; i < pairs.n && !saved->table; i += 2) {
        if (!pk_is(pairs.at[i], NAME_TABLE) || pairs.at[i + 1]->kind != PK_DICT ||
            pairs.at[i + 1] == p->root)
            continue;
        saved->table_key = pairs.at[i];
        saved->table = pairs.at[i + 1];
        pairs.at[i] = NULL;
        pk_compact(pk_entries(p, p->root));
    }
    pairs = pk_pairs(saved->table);
    for (size_t i = 0; i < pairs.n; i += 2) {
        Str key;
        if (!pk_is_string(pairs.at[i]))
            continue;
        TRY(pk_load(p, pairs.at[i], &key, err));
        *map_slot(p->arena, &saved->name_of, key) = pairs.at[i + 1];
    }
    for (size_t i = 0; i < p->nodes.n; i++)
        saved->has_pairs = saved->has_pairs || as_pair(p->nodes.at[i]);
    return 0;
}

static void note_names(Model *model, const Part *part, const Saved *saved)
{
    EACH_ITEM (item, model->root) {
        if (item->part != part || item->kind != ITEM_TENSOR)
            continue;
        const Pk *pair = as_pair(saved->pickle.nodes.at[((Place *)item->own)->node - 1]);
        const Pk *name = pair                          ? pk_at(pair, 0)
                         : item->parent == model->root ? map_get(&saved->name_of, item->key)
                                                       : NULL;
        if (!pk_is_string(name))
            continue;
        model_note(model, item, "name", arena_str(&model->arena, pk_text(name)));
        if (item->parent != model->root || (model->root->flags & ITEM_OPEN))
            model_note(model, item, "structured_name", item->key);
    }
}

static int probe(Probe *probe, Err *err)
{
    return pickle_recognizes(probe->head);
}

static int load(Model *model, Part *part, Err *err)
{
    Arena *scratch = arena_child(&model->arena);
    Saved saved = {0};
    Blob *file = &part->source->blob;
    TRY(model_tolerate(model, pickle_read(scratch, file, 0, &saved.pickle, err), err));
    if (!saved.pickle.root)
        return 0;
    if (saved.pickle.end < file->size && !model->damage.n)
        model_warn(model, "%" PRIu64 " bytes follow the pickle; they are kept, but not shown",
                   file->size - saved.pickle.end);
    TRY(model_tolerate(model, slices_join(&model->arena, &saved.pickle, &saved.slices, err), err));
    TRY(take_table(&saved, err));
    Walk walk = {.model = model,
                 .part = part,
                 .pickle = &saved.pickle,
                 .dialect = &dialect,
                 .context = &saved};
    walk_start(&walk);
    TRY(walk_root(&walk, err));
    TRY(walk_strays(&walk, NULL, err));
    note_names(model, part, &saved);
    /* Each name of a sliced array needs pieces of its own. */
    for (size_t i = 0; i < saved.slices.n; i++)
        if (saved.slices.at[i].array && walk.tensor_of[saved.slices.at[i].array->id])
            walk.tensor_of[saved.slices.at[i].array->id]->flags |= TENSOR_UNTIED;
    part->own = arena_copy(&model->arena, &walk.root_mapping, sizeof walk.root_mapping);
    arena_free(scratch);
    return 0;
}

/* A key of the table that the dict lacks is fatal to paddle.load, and an array that the table
 * lacks does not become a Tensor. */
static void put_table(Saved *saved, const Part *part, const Item *root)
{
    Pickle *p = &saved->pickle;
    Pk *table = pk_new(p, PK_DICT);
    EACH_CHILD (item, root) {
        bool stayed = item->origin && !item->origin->parent->parent;
        Pk *name = stayed ? map_get(&saved->name_of, item->origin->key) : NULL;
        if (part && item->part != part)
            continue;
        if (!stayed && item->kind == ITEM_TENSOR)
            name = pk_string(p, PK_STR,
                             item_note(item, "name") ? *item_note(item, "name") : item->key);
        if (name)
            pk_put(p, table, pk_string(p, saved->table_key->kind, item->key), name);
    }
    pk_put(p, pk_entries(p, p->root), saved->table_key, table);
}

static int rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    Saved saved = {0};
    Blob *file = &part->source->blob;
    Rope *rope = rope_new(plan->arena);
    TRY(pickle_read(plan->arena, file, 0, &saved.pickle, err));
    TRY(slices_join(plan->arena, &saved.pickle, &saved.slices, err));
    TRY(take_table(&saved, err));
    Edit edit = {.part = part,
                 .draft = draft,
                 .pickle = &saved.pickle,
                 .dialect = &dialect,
                 .context = &saved,
                 .root_mapping = *(uint32_t *)part->own};
    TRY(edit_apply(&edit, err));
    if (saved.table)
        put_table(&saved, part, draft->root);
    TRY(slices_split(&saved.pickle, &saved.slices, err));
    TRY(pickle_write(&saved.pickle, NULL, NULL, rope, err));
    rope_add(rope, (Span){file, saved.pickle.end, file->size - saved.pickle.end});
    plan_put(plan, part->source, &rope->blob);
    return 0;
}

static int create(Export *export, Blob **out, Err *err)
{
    Saved saved = {.pickle = {.arena = export->arena, .protocol = 4}};
    Rope *rope = rope_new(export->arena);
    EACH_CHILD (item, export->root)
        saved.has_pairs |= item->kind != ITEM_TENSOR;
    TRY(edit_build(&(Edit){.pickle = &saved.pickle, .dialect = &dialect, .context = &saved},
                   export->root, err));
    saved.table_key = pk_str(&saved.pickle, NAME_TABLE);
    if (!saved.has_pairs)
        put_table(&saved, NULL, export->root);
    *out = &rope->blob;
    return pickle_write(&saved.pickle, NULL, NULL, rope, err);
}

static int holds(const Tensor *old, DType dtype, Shape shape, Err *err)
{
    if (dtype == DT_E4M3FN || dtype == DT_E5M2)
        return REFUSE(err, "paddle.save stores %s as int8, which would lose the type",
                      dtype_name(dtype));
    return paddle_holds(dtype, shape, err);
}

static int takes_key(const Part *part, Str key, Err *err)
{
    return str_is(key, NAME_TABLE) || str_is(key, SLICE_TABLE)
               ? REFUSE(err, "Paddle keeps that name for itself")
               : 0;
}

const Format format_paddle_pickle = {
    .name = "pdparams",
    .suffixes = ".pdparams .pdopt .pdema",
    .notes = "name structured_name",
    .ties = true,
    .nests = true,
    .structured = true,
    .probe = probe,
    .load = load,
    .holds = holds,
    .takes_key = takes_key,
    .rewrite = rewrite,
    .create = create,
};
