/* What paddle.save and static.save write: one pickle, with NumPy arrays for tensors. */
#include "core/base/path.h"
#include "core/format/embedded.h"
#include "core/format/format.h"
#include "core/format/paddle/aliases.h"
#include "core/format/paddle/proto.h"
#include "core/format/paddle/record.h"
#include "core/format/paddle/slices.h"
#include "core/pickle/tree.h"

#define NAME_TABLE "StructuredToParameterName@@"

extern const Format format_paddle_pickle;

/* A pickle with Paddle's own bookkeeping taken out of its root. */
typedef struct {
    Pickle pickle;
    Slices slices;
    Pk *table_key, *table; /* from a state dict's keys to Paddle's names for them; or NULL */
    Map name_of;           /* the names in `table`, by table_key() */
    Map pair_name;         /* by the address of an array: the name that it is paired with */
    Map first_named;       /* by folder and name: the first tensor that has them */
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

/* An integer key must not be taken for the string that spells it. */
static Str table_key(Arena *arena, Str key, bool numbered)
{
    return numbered ? str(arena_printf(arena, "\xff%.*s", STR_WHOLE(key))) : key;
}

static int table_key_of(Pickle *p, Pk *key, Str *out, Err *err)
{
    if (pk_is_string(key))
        return pk_load(p, key, out, err);
    *out = key->kind != PK_INT
               ? str("\xff")
               : table_key(p->arena, str(arena_printf(p->arena, "%lld", (long long)key->integer)),
                           true);
    return 0;
}

static Pk *name_in_table(const Saved *saved, const Item *item)
{
    return map_get(&saved->name_of,
                   table_key(saved->pickle.arena, item->key, item->flags & ITEM_NUMBERED));
}

/* Paddle saves a tensor once for each key that it has in a state dict, under one name, and loads
 * the last of those over the others. Such arrays are one tensor if their bytes are equal. */
static int add_alias(Walk *walk, Item *folder, Str key, Pk *node, Err *err)
{
    Saved *saved = walk->context;
    Arena *arena = walk->pickle->arena;
    NumpyArray array, first_array;
    Blob *bytes;
    const Pk *name = map_get_by_address(&saved->pair_name, node);
    name = name || walk->depth != 1 ? name : map_get(&saved->name_of, key);
    if (!pk_text(name).n || !numpy_array(node, &array) || walk->tensor_of[node->id])
        return 0;
    void **first =
        map_slot(arena, &saved->first_named,
                 str(arena_printf(arena, "%p/%.*s", (void *)folder, STR_WHOLE(pk_text(name)))));
    Tensor *tensor = *first ? walk->tensor_of[((Pk *)*first)->id] : NULL;
    *first = *first ? *first : node;
    if (!tensor || !numpy_array(*first, &first_array) || !numpy_same_layout(&array, &first_array))
        return 0;
    TRY(numpy_bytes(&walk->model->arena, &array, &bytes, err));
    int same = blob_equal(blob_whole(bytes), blob_whole(tensor->storage->blob), err);
    if (same > 0) {
        model_add_copy(walk->model, tensor->storage, bytes)->rewrite_only = array.shared;
        walk->tensor_of[node->id] = tensor;
    }
    return MIN(same, 0);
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

static int add_own(Walk *walk, Item *folder, Str key, Pk *node, Err *err)
{
    TRY(walk->model->piecemeal ? 0 : add_alias(walk, folder, key, node, err));
    int rc = add_vocab(walk, folder, key, node, err);
    return rc ? rc : embedded_add(walk, folder, key, node, err);
}

static Pk *paddle_name(Pickle *p, const Item *item)
{
    return pk_string(p, PK_STR, item_note(item, "name") ? *item_note(item, "name") : item->key);
}

static int create_tensor(Edit *edit, const Item *item, Pk **out, Err *err)
{
    Pickle *p = edit->pickle;
    TRY(edit_new_array(edit, item->tensor, out, err));
    /* Beside a pair, a bare array would load as an array and not as a Tensor. */
    if (((Saved *)edit->context)->has_pairs)
        *out = pk_call(p, pk_global(p, "builtins", "tuple"),
                       PK_TUPLE_OF(p, PK_TUPLE_OF(p, paddle_name(p, item), *out)));
    return 0;
}

static const Dialect dialect = {
    .unwrap = unwrap, .add = add_own, .create = create_tensor, .bfloat16_as_uint16 = true};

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
        TRY(table_key_of(p, pairs.at[i], &key, err));
        *map_slot(p->arena, &saved->name_of, key) = pairs.at[i + 1];
    }
    for (size_t i = 0; i < p->nodes.n; i++) {
        const Pk *pair = as_pair(p->nodes.at[i]);
        if (pair)
            map_put_by_address(p->arena, &saved->pair_name, pk_at(pair, 1), pk_at(pair, 0));
    }
    saved->has_pairs = saved->pair_name.n;
    return 0;
}

static void note_names(Model *model, const Part *part, const Saved *saved)
{
    EACH_ITEM (item, model->root) {
        if (item->part != part || item->kind != ITEM_TENSOR)
            continue;
        const Pk *pair = as_pair(saved->pickle.nodes.at[((Place *)item->own)->node - 1]);
        const Pk *name = pair                          ? pk_at(pair, 0)
                         : item->parent == model->root ? name_in_table(saved, item)
                                                       : NULL;
        if (!pk_is_string(name))
            continue;
        model_note(model, item, "name", arena_str(&model->arena, pk_text(name)));
        if (item->parent != model->root || (model->root->flags & ITEM_OPEN))
            model_note(model, item, "structured_name", item->key);
    }
}

/* With nothing of Paddle's own in it, the pickle may as well be anyone's dict of arrays. */
static void warn_of_bfloat16(Model *model, const Part *part, const Saved *saved)
{
    if (saved->table || saved->has_pairs || strcasestr(path_name(part->source->path), ".pd"))
        return;
    EACH_ITEM (item, model->root) {
        if (item->part == part && item->kind == ITEM_TENSOR && item->tensor->dtype == DT_BFLOAT16) {
            model_warn(model,
                       "'%s' is stored as uint16, and is taken for bfloat16, as Paddle takes it",
                       item_label(&model->arena, item));
            return;
        }
    }
}

/* paddle.save leaves no mark on a dict of arrays, so any pickle that it could have written is taken
 * for Paddle's. */
static bool may_be_paddles(const Pickle *p)
{
    return pk_get(p->root, NAME_TABLE) || pickle_uses(p, "paddle") ||
           (p->protocol >= 2 && !pickle_uses(p, "torch") && !pickle_uses(p, "dill."));
}

static int load_pickle(Model *model, Part *part, Pickle *pickle, Err *err)
{
    Saved saved = {.pickle = *pickle};
    if (!may_be_paddles(pickle))
        return 0;
    part->format = part->copies_as = &format_paddle_pickle;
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
    TRY(walk_unshown(&walk, err));
    note_names(model, part, &saved);
    warn_of_bfloat16(model, part, &saved);
    /* Each name of a sliced array needs pieces of its own. */
    for (size_t i = 0; i < saved.slices.n; i++)
        if (saved.slices.at[i].array && walk.tensor_of[saved.slices.at[i].array->id])
            walk.tensor_of[saved.slices.at[i].array->id]->flags |= TENSOR_UNTIED;
    part->own = arena_copy(&model->arena, &walk.root_mapping, sizeof walk.root_mapping);
    return 1;
}

/* A key of the table that the dict lacks is fatal to paddle.load, and an array that the table
 * lacks does not become a Tensor. */
static void put_table(Saved *saved, const Part *part, const Item *root)
{
    Pickle *p = &saved->pickle;
    Pk *table = pk_new(p, PK_DICT);
    EACH_CHILD (item, root) {
        bool stayed = item->origin && !item->origin->parent->parent;
        Pk *name = stayed ? name_in_table(saved, item->origin) : NULL;
        if (part && item->part != part)
            continue;
        if (!stayed && item->kind == ITEM_TENSOR)
            name = paddle_name(p, item);
        if (name)
            pk_put(p, table, edit_key(p, item, saved->table_key), name);
    }
    pk_put(p, pk_entries(p, p->root), saved->table_key, table);
}

/* Protocol 4 has bytes as they are, so that a later edit is a patch, and needs no slices. It does
 * not know Python 2's names, so a pickle keeps its protocol if it has a global that may have been
 * renamed since. */
static int modernize(Pickle *p, Err *err)
{
    NumpyArray array;
    for (size_t i = 0; i < p->nodes.n; i++) {
        const Pk *node = p->nodes.at[i];
        if (node->kind == PK_GLOBAL && !str_starts(node->module, "numpy") &&
            !str_starts(node->module, "paddle") && !str_is(node->module, "_codecs") &&
            !str_is(node->module, "collections") && !pk_names(node, "builtins.tuple") &&
            !pk_names(node, "builtins.bytes") && !pk_names(node, "builtins.eval"))
            return 0;
    }
    p->protocol = MAX(p->protocol, 4);
    for (size_t i = 0, n = p->nodes.n; i < n; i++) {
        Pk *node = p->nodes.at[i];
        Blob *bytes;
        if (node->kind == PK_GLOBAL && str_is(node->module, "__builtin__"))
            node->module = str("builtins");
        if (!numpy_array(node, &array) || array.payload->kind != PK_STR)
            continue;
        TRY(numpy_bytes(p->arena, &array, &bytes, err));
        numpy_set_bytes(p, node, bytes);
    }
    return 0;
}

static int write_draft(const Part *part, const Draft *draft, bool as_copy, Blob **out, Err *err)
{
    Saved saved = {0};
    Blob *file = &part->source->blob;
    Rope *rope = rope_new(draft->arena);
    TRY(pickle_read(draft->arena, file, 0, &saved.pickle, err));
    TRY(slices_join(draft->arena, &saved.pickle, &saved.slices, err));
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
    if (as_copy)
        TRY(modernize(&saved.pickle, err));
    TRY(slices_split(&saved.pickle, &saved.slices, err));
    TRY(pickle_write(&saved.pickle, NULL, NULL, rope, err));
    rope_add(rope, (Span){file, saved.pickle.end, file->size - saved.pickle.end});
    *out = &rope->blob;
    return 0;
}

static int rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    Blob *content;
    TRY(write_draft(part, draft, false, &content, err));
    plan_put(plan, part->source, content);
    return 0;
}

static int copy(const Part *part, const Draft *draft, Blob **out, Err *err)
{
    return write_draft(part, draft, true, out, err);
}

static int create(Export *export, Blob **out, Err *err)
{
    Saved saved = {.pickle = {.arena = export->arena, .protocol = 4}};
    Rope *rope = rope_new(export->arena);
    aliases_add(export);
    saved.has_pairs = export->root->flags & (ITEM_LONE | ITEM_LIST);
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
    .hub_name = "model_state.pdparams",
    .ties = true,
    .nests = true,
    .structured = true,
    .load_pickle = load_pickle,
    .holds = holds,
    .takes_key = takes_key,
    .rewrite = rewrite,
    .copy = copy,
    .create = create,
};
