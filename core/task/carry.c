#include "core/task/carry.h"

#include "core/base/text.h"
#include "core/model/unpacking.h"
#include "core/store/hub.h"
#include "core/task/sharding.h"

typedef enum {
    VALUES_LEFT,
    TIES_COPIED,
    HEADS_LEFT,
    LODS_LEFT,
    PARTS_APART,
    CLASSES_LOST,
    LISTS_KEYED,
    KEYS_RETYPED,
    NUMBERS_RETYPED,
    ARRAYS_RETYPED,
    PATHS_JOINED,
    RESPELLED,
    STRUCTURED,
    UNSTRUCTURED,
    KINDS_OF_REMARK
} Remark;

typedef struct {
    const Conversion *c;
    Arena *arena;
    const Format *format;
    bool nests;       /* the output takes folders and values */
    Tensor **made[2]; /* by the index of the input's tensor: as it is, and transposed */
    Map names;        /* the keys that are taken, each after its folder's address */
    Tally tallies[KINDS_OF_REMARK];
} Carrier;

static int make_tensor(Carrier *k, const Item *from, Tensor **out, Err *err)
{
    Tensor *made = *out = NEW(k->arena, Tensor);
    TRY(conversion_tensor(k->c, from, k->c->request->meter, made, err));
    bool portable = !(from->tensor->flags & TENSOR_UNCLEAR) &&
                    k->format->holds(NULL, made->dtype, made->shape, err) == 0;
    if (!portable && tensor_check_values(from->tensor, made->dtype, err) < 0)
        return FAIL_WITHIN(err, -EINVAL, "cannot convert '%s'", conversion_path(k->c, from));
    Layout other = layout_of(made->dtype, made->shape);
    int rc = k->format->holds(NULL, made->dtype, made->shape, err);
    if (rc == 0)
        return 0;
    if (!layout_respell(&other) ||
        k->format->holds(NULL, other.dtype, layout_shape(&other), &(Err){0}) < 0)
        return FAIL_WITHIN(err, rc, "cannot convert '%s'", conversion_path(k->c, from));
    tally_add(&k->tallies[RESPELLED], from);
    made->dtype = other.dtype;
    made->shape = shape_copy(k->arena, layout_shape(&other));
    return 0;
}

static int carry_tensor(Carrier *k, const Item *from, Item *to, Err *err)
{
    Tensor **made = &k->made[k->c->transposed[from->origin->index]][from->tensor->index];
    if (*made && !k->format->ties)
        tally_add(&k->tallies[TIES_COPIED], from);
    if (item_note(from, "lod"))
        tally_add(&k->tallies[LODS_LEFT], from);
    if ((from->tensor->flags & TENSOR_ARRAY) && k->c->export->framework && k->nests)
        tally_add(&k->tallies[ARRAYS_RETYPED], from);
    if (!*made)
        TRY(make_tensor(k, from, made, err));
    to->tensor = *made;
    to->notes = from->notes;
    to->var = from->var;
    return 0;
}

/* An object's attributes are left behind, as they would be strays in a dict of its tensors. */
static bool is_kept(const Carrier *k, const Item *value)
{
    if (value->parent->flags & ITEM_STRINGS)
        return k->format->strings;
    return k->nests && value->field->writable && !item_is_about(value) &&
           ((value->flags & ITEM_FREE) || (value->parent->flags & (ITEM_LIST | ITEM_LONE)));
}

static bool has_numpy(const Value *value)
{
    for (size_t i = 0; value->type == VALUE_LIST && i < value->list.n; i++)
        if (has_numpy(&value->list.at[i]))
            return true;
    return value->form == FORM_NUMPY;
}

/* A key keeps its type only in a format that nests, and only if it can be made again. */
static void type_key(Carrier *k, const Item *from, Str prefix, Item *to)
{
    bool typed = k->nests && !prefix.n;
    if (typed && (from->flags & ITEM_NUMBERED))
        to->flags |= ITEM_NUMBERED;
    else if (typed && from->odd_key && from->odd_key->type != VALUE_TEXT)
        to->odd_key = from->odd_key;
    else if (!prefix.n && (from->odd_key || (from->flags & ITEM_NUMBERED)))
        tally_add(&k->tallies[KEYS_RETYPED], from);
    if (to->odd_key && has_numpy(to->odd_key))
        tally_add(&k->tallies[NUMBERS_RETYPED], from);
}

static int choose_key(Carrier *k, const Item *from, Str prefix, Item *to, Err *err)
{
    const Str *structured =
        k->format->structured && from->var ? item_note(from, "structured_name") : NULL;
    bool renamed = k->c->request->renamings.n;
    Buf key = {.arena = k->arena}, unique = {.arena = k->arena};
    buf_str(&key, prefix);
    buf_str(&key, structured && !renamed ? *structured : from->key);
    to->key = buf_view(&key);
    type_key(k, from, prefix, to);
    if (k->format->structured && from->var)
        to->notes =
            arena_copy(k->arena, &(Note){"name", from->origin->key, to->notes}, sizeof(Note));
    if (k->format->structured && from->var && (structured || !renamed))
        tally_add(&k->tallies[structured ? STRUCTURED : UNSTRUCTURED], from);
    if (prefix.n)
        tally_add(&k->tallies[PATHS_JOINED], from);
    buf_printf(&unique, "%p/%d/", (void *)to->parent, to->odd_key || (to->flags & ITEM_NUMBERED));
    buf_str(&unique, to->key);
    void **taken = map_slot(k->arena, &k->names, buf_view(&unique));
    int rc = *taken ? REFUSE(err, "another tensor or value would have the same name")
             : !utf8_valid(to->key) ? REFUSE(err, "its name is not UTF-8")
             : k->format->takes_key && !(from->flags & ITEM_STRINGS)
                 ? k->format->takes_key(NULL, to->key, err)
                 : 0;
    *taken = to;
    return rc < 0 ? FAIL_WITHIN(err, rc, "cannot convert '%s'", conversion_path(k->c, from)) : 0;
}

static bool stays_folder(const Carrier *k, const Item *folder)
{
    if (folder->flags & ITEM_STRINGS)
        return k->format->strings && folder->first;
    return k->nests && (folder->flags & (ITEM_PARAMS | ITEM_OPEN | ITEM_LIST));
}

static int carry_folder(Carrier *k, const Item *from, Str prefix, Item *into, Err *err);

static int carry_item(Carrier *k, const Item *item, Str prefix, Item *into, Err *err)
{
    if (item->flags & ITEM_PARTS)
        tally_add(&k->tallies[PARTS_APART], item);
    /* The name of the framework that wrote a file is no part of the model. */
    if (item->kind == ITEM_VALUE && !is_kept(k, item)) {
        if (!item->field->incidental)
            tally_add(&k->tallies[VALUES_LEFT], item);
        return 0;
    }
    /* A format that does not nest gets the path, joined by dots, as a name. */
    if (item->kind == ITEM_FOLDER && !stays_folder(k, item)) {
        if ((!item->first || k->nests) && !(item->flags & ITEM_STRINGS)) {
            tally_add(&k->tallies[VALUES_LEFT], item);
            return 0;
        }
        return carry_folder(k, item,
                            str(arena_printf(k->arena, "%.*s%.*s.", (int)prefix.n, prefix.at,
                                             (int)item->key.n, item->key.at)),
                            into, err);
    }
    Item *copy = NEW(k->arena, Item);
    *copy = (Item){
        .kind = item->kind, .flags = item->flags & (ITEM_LIST | ITEM_TUPLE), .field = item->field};
    item_attach(copy, into);
    if (item->kind == ITEM_TENSOR)
        TRY(carry_tensor(k, item, copy, err));
    if (item->kind == ITEM_VALUE && has_numpy(&item->field->value))
        tally_add(&k->tallies[NUMBERS_RETYPED], item);
    TRY(choose_key(k, item, prefix, copy, err));
    if (item->kind == ITEM_TENSOR)
        conversion_note(k->c, item, copy);
    return carry_folder(k, item, str(""), copy, err);
}

/* A list that loses an item becomes a dict, so that the others keep their numbers. */
static int carry_folder(Carrier *k, const Item *from, Str prefix, Item *into, Err *err)
{
    bool whole = true;
    long long place = 0;
    if ((from->flags & ITEM_OBJECT) && k->nests && !prefix.n)
        tally_add(&k->tallies[CLASSES_LOST], from);
    EACH_CHILD (item, from) {
        const Item *last = into->last;
        TRY(carry_item(k, item, prefix, into, err));
        whole &= into->last != last && into->last->previous == last &&
                 str_eq(into->last->key, item->key) &&
                 (!(from->flags & ITEM_LIST) ||
                  str_is(item->key, arena_printf(k->arena, "%lld", place++)));
    }
    if (!whole && !prefix.n && (into->flags & ITEM_LIST))
        tally_add(&k->tallies[LISTS_KEYED], from);
    if (!whole && !prefix.n)
        into->flags &= ~(ITEM_LIST | ITEM_TUPLE);
    return 0;
}

static void add_remarks(const Carrier *k)
{
    const Conversion *c = k->c;
    const char *names_file = c->model->parts.at[0]->format->names_file;
    const char *const words[KINDS_OF_REMARK] = {
        [VALUES_LEFT] = "left out values that the output cannot hold",
        [TIES_COPIED] = "the output has no ties, so these are copies",
        [HEADS_LEFT] = "the config ties these to other tensors, so they are not written again",
        [LODS_LEFT] = "left out the LoD",
        [PARTS_APART] = "these are written as their parts",
        [CLASSES_LOST] = "these lose their class, and become plain dicts",
        [LISTS_KEYED] = "these lists lose items, so they become dicts with the numbers as keys",
        [KEYS_RETYPED] = "these keys become strings",
        [NUMBERS_RETYPED] = "these NumPy numbers become Python's own",
        [ARRAYS_RETYPED] = "these NumPy arrays become tensors",
        [PATHS_JOINED] = "the output has no folders, so these paths are joined with dots",
        [RESPELLED] = "one format counts float4 by pairs, so the last dimension of these changes",
        [STRUCTURED] =
            !names_file
                ? NULL
                : arena_printf(k->arena, "these take their training names from the %s", names_file),
        [UNSTRUCTURED] =
            !names_file
                ? NULL
                : arena_printf(k->arena, "no %s gives a training name, so these keep the program's",
                               names_file),
    };
    for (size_t i = 0; i < KINDS_OF_REMARK; i++)
        if (words[i])
            conversion_remark(c, &k->tallies[i], words[i]);
    if (c->model->programs.n && !c->export->program)
        PUSH(k->arena, &c->export->remarks, "left out the program");
}

/* Leaves out the heads among the names of a tied tensor. If all are heads, the first stays. */
static void leave_out_heads(Carrier *k)
{
    const Conversion *c = k->c;
    Item **keeper = NEW_ARRAY(k->arena, Item *, c->model->tensors.n);
    VEC(Item *) heads = {0};
    EACH_ITEM (item, c->draft->root) {
        if (item->kind != ITEM_TENSOR || c->transposed[item->origin->index])
            continue;
        Item **kept = &keeper[item->tensor->index];
        if (!*kept || (hub_is_head((*kept)->key) && !hub_is_head(item->key)))
            *kept = item;
        if (hub_is_head(item->key))
            PUSH(k->arena, &heads, item);
    }
    for (size_t i = 0; i < heads.n; i++) {
        if (keeper[heads.at[i]->tensor->index] != heads.at[i]) {
            tally_add(&k->tallies[HEADS_LEFT], heads.at[i]);
            item_detach(heads.at[i]);
        }
    }
}

int carry_model(const Conversion *c, Err *err)
{
    const Model *model = c->model;
    const Item *from = c->draft->root;
    Carrier k = {.c = c,
                 .arena = c->arena,
                 .format = c->format,
                 .nests = c->format->nests && !c->request->weights_name,
                 .made = {NEW_ARRAY(c->arena, Tensor *, model->tensors.n),
                          NEW_ARRAY(c->arena, Tensor *, model->tensors.n)}};
    Item *root = c->export->root = NEW(c->arena, Item);
    OutputFile file = {0};
    c->export->framework = model->parts.at[model->parts.n - 1]->format->framework;
    root->flags = k.nests ? from->flags & (ITEM_LIST | ITEM_TUPLE | ITEM_LONE) : 0;
    if (c->request->ties_heads && !c->format->ties)
        leave_out_heads(&k);
    TRY(carry_folder(&k, from, str(""), root, err));
    if (!root->first || root->first->next || !str_eq(root->first->key, model->root->first->key))
        root->flags &= ~ITEM_LONE;
    add_remarks(&k);
    if (c->request->weights_name)
        return sharding_create(c, err);
    TRY(c->format->create(c->export, &file.content, err));
    PUSH(c->arena, &c->out->files, file);
    return 0;
}
