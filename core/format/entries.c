#include "core/format/entries.h"

#include "core/base/path.h"

#include <stdlib.h>

int entries_read_metadata(Arena *arena, Source *source, const char *paths, const char *places,
                          EntryMetadata *out, Err *err)
{
    int rc = pickle_read(arena, &source->blob, 0, &out->pickle, err);
    if (rc < 0)
        return FAIL_WITHIN(err, rc, "'%s'", path_name(source->path));
    out->entries = pk_attribute(out->pickle.root, "state_dict_metadata");
    out->paths = pk_attribute(out->pickle.root, paths);
    out->places = pk_attribute(out->pickle.root, places);
    if (!pk_is_kind(out->entries, PK_DICT) || !pk_is_kind(out->places, PK_DICT))
        return DAMAGED(err, "'%s' is not the metadata of a distributed checkpoint",
                       path_name(source->path));
    return 0;
}

static Item *folder_in(EntryTree *tree, Item *parent, Str key)
{
    Model *model = tree->spread->model;
    Buf place = {.arena = tree->scratch};
    buf_add(&place, &parent, sizeof(Item *));
    buf_str(&place, key);
    Item **folder = (Item **)map_slot(tree->scratch, &tree->folders, buf_view(&place));
    if (!*folder)
        *folder = model_add_item(model, tree->spread->part, parent, ITEM_FOLDER,
                                 arena_str(&model->arena, key));
    return *folder;
}

int entries_add(EntryTree *tree, Str key, const Pk *path, ItemKind kind, Item **out, Err *err)
{
    Model *model = tree->spread->model;
    Item *folder = model->root;
    Str name = key;
    if (pk_count(path) > MOST_NESTING || model->item_count > MOST_ITEMS)
        return FAIL(err, EFBIG, "it nests deeper than the limit of %d, or has more than %d items",
                    MOST_NESTING, MOST_ITEMS);
    for (size_t i = 0; i < pk_count(path); i++) {
        const Pk *step = pk_at(path, i);
        folder = i ? folder_in(tree, folder, name) : folder;
        if (step->kind == PK_INT && i)
            folder->flags |= ITEM_LIST;
        else if (!pk_is_string(step) || !step->text)
            return DAMAGED(err, "its path is not made of short names and places in lists");
        name = step->kind == PK_INT
                   ? str(arena_printf(tree->scratch, "%lld", (long long)step->integer))
                   : pk_text(step);
    }
    *out = model_add_item(model, tree->spread->part, folder, kind, arena_str(&model->arena, name));
    (*out)->own =
        arena_copy(&model->arena, &(Entry){.key = arena_str(&model->arena, key)}, sizeof(Entry));
    return 0;
}

static int by_number(const void *a, const void *b)
{
    long long x = strtoll((*(Item *const *)a)->key.at, NULL, 10),
              y = strtoll((*(Item *const *)b)->key.at, NULL, 10);
    return (x > y) - (x < y);
}

/* torch cannot load a list with a gap, so an item of a list goes only with the list. */
static void finish_folder(EntryTree *tree, Item *folder, bool nests)
{
    VEC(Item *) items = {0};
    bool is_list = folder->flags & ITEM_LIST;
    folder->flags |= is_list ? 0 : ITEM_OPEN | (nests ? ITEM_NESTS : 0);
    EACH_CHILD (item, folder) {
        item->flags |= is_list ? 0 : ITEM_FREE;
        if (is_list)
            PUSH(tree->scratch, &items, item);
        if (!item->own)
            finish_folder(tree, item, nests);
    }
    if (items.n)
        qsort(items.at, items.n, sizeof(Item *), by_number);
    for (size_t i = 0; i < items.n; i++) {
        item_detach(items.at[i]);
        item_attach(items.at[i], folder);
    }
}

void entries_finish(EntryTree *tree, bool nests)
{
    finish_folder(tree, tree->spread->model->root, nests);
}

int entries_adopt(Spread *spread, Item *to, const Item *from, Err *err)
{
    Model *model = spread->model;
    to->flags |= from->flags & (ITEM_LIST | ITEM_TUPLE | ITEM_OBJECT | ITEM_PARTS | ITEM_NUMBERED);
    to->notes = from->notes;
    to->odd_key = from->odd_key;
    if (from->kind == ITEM_VALUE) {
        to->field = arena_copy(&model->arena, from->field, sizeof(Field));
        to->field->name = to->key;
    } else if (from->kind == ITEM_TENSOR) {
        const Tensor *tensor = from->tensor;
        TRY(model_add_plain(model, spread->part, tensor->dtype, tensor->shape, tensor->bytes,
                            &to->tensor, err));
        to->tensor->flags |= TENSOR_INNER | TENSOR_RIGID | (tensor->flags & TENSOR_ARRAY);
    }
    EACH_CHILD (child, from) {
        Item *item = model_add_item(model, spread->part, to, child->kind, child->key);
        item->own = child;
        TRY(entries_adopt(spread, item, child, err));
    }
    return 0;
}

int entries_hold_no_more(const Tensor *old, DType dtype, Shape shape, Err *err)
{
    return old && old->dtype == dtype && shape_eq(old->shape, shape)
               ? 0
               : REFUSE(err, "this kind of distributed checkpoint takes no new tensor, shape or "
                             "dtype; 'ckptfs convert' makes one file of it, which does");
}

static Fate *add_fate(const Draft *draft, Fates *fates, const Entry *old)
{
    Fate *fate = NEW(draft->arena, Fate);
    PUSH(draft->arena, &fates->all, fate);
    if ((fate->old = old))
        *map_slot(draft->arena, &fates->of_key, old->key) = fate;
    return fate;
}

static void list_entries(const Draft *draft, Fates *fates, const Item *folder)
{
    EACH_CHILD (item, folder) {
        if (item->own)
            add_fate(draft, fates, item->own);
        else
            list_entries(draft, fates, item);
    }
}

static bool has_same_path(const Item *a, const Item *b)
{
    for (; a->parent && b->parent; a = a->parent, b = b->parent)
        if (!str_eq(a->key, b->key) || ((a->parent->flags ^ b->parent->flags) & ITEM_LIST))
            return false;
    return !a->parent && !b->parent;
}

static void join_path(Buf *out, const Item *item)
{
    if (item->parent->parent) {
        join_path(out, item->parent);
        buf_byte(out, '.');
    }
    buf_str(out, item->key);
}

/* The model's item whose stored bytes a draft's item has, or takes the place of. A name that is
 * renamed over another leaves its own place, and brings its tensor along. */
static const Item *forebear_of(const Item *item)
{
    const Tensor *base = item->kind == ITEM_TENSOR ? tensor_base(item->tensor) : NULL;
    if (base && !base->storage->own && base->item != item->origin)
        return NULL;
    return item->kind != ITEM_TENSOR ? item->origin : base ? base->item : NULL;
}

static int follow_entries(const Draft *draft, Fates *fates, const Item *folder, Err *err)
{
    EACH_CHILD (item, folder) {
        if (item->kind == ITEM_FOLDER && !item->own) {
            TRY(follow_entries(draft, fates, item, err));
            continue;
        }
        const Item *old = forebear_of(item);
        Fate *fate = old ? map_get(&fates->of_key, ((Entry *)old->own)->key) : NULL;
        Buf key = {.arena = draft->arena};
        fate = fate && !fate->item ? fate : add_fate(draft, fates, NULL);
        fate->item = item;
        fate->moves = !old || !fate->old || !has_same_path(item, old);
        join_path(&key, item);
        fate->key = fate->moves ? buf_view(&key) : fate->old->key;
        void **taken = map_slot(draft->arena, &fates->with_key, fate->key);
        if (*taken)
            return REFUSE(err, "two entries would have the key '%.*s', as paths are joined by dots",
                          STR_ARG(fate->key));
        *taken = fate;
    }
    return 0;
}

int fates_find(const Draft *draft, Fates *out, Err *err)
{
    *out = (Fates){0};
    list_entries(draft, out, draft->model->root);
    return follow_entries(draft, out, draft->root, err);
}

/* Gives the fate of the key in a slot, and puts the new key there, or NULL if the entry goes. A
 * leftover key that no entry has goes too, if an entry is to take that key. */
static const Fate *follow_key(const Fates *fates, Pickle *pickle, Pk **slot)
{
    const Fate *fate = map_get(&fates->of_key, pk_text(*slot));
    if (fate ? !fate->item : map_get(&fates->with_key, pk_text(*slot)) != NULL)
        *slot = NULL;
    else if (fate && fate->moves)
        *slot = pk_string(pickle, PK_STR, fate->key);
    return *slot ? fate : NULL;
}

static void close_gaps(Pickle *pickle, Pk *dict)
{
    if (pk_pairs(dict).n)
        pk_compact(pk_entries(pickle, dict));
}

void fates_rekey(const Fates *fates, Pickle *pickle, Pk *dict)
{
    PkVec pairs = pk_pairs(dict);
    for (size_t i = 0; i < pairs.n; i += 2)
        follow_key(fates, pickle, &pairs.at[i]);
    close_gaps(pickle, dict);
}

static Pk *path_of(Pickle *pickle, const Item *item)
{
    Pk *path = item->parent->parent ? path_of(pickle, item->parent) : pk_new(pickle, PK_TUPLE);
    Pk *step = item->parent->flags & ITEM_LIST ? pk_int(pickle, strtoll(item->key.at, NULL, 10))
                                               : pk_string(pickle, PK_STR, item->key);
    PUSH(pickle->arena, &path->items, step);
    return path;
}

void fates_repath(const Fates *fates, Pickle *pickle, Pk *dict)
{
    PkVec pairs = pk_pairs(dict);
    Map seen = {0};
    for (size_t i = 0; i < pairs.n; i += 2) {
        const Fate *fate = follow_key(fates, pickle, &pairs.at[i]);
        if (fate && fate->moves) {
            pairs.at[i + 1] = path_of(pickle, fate->item);
            map_put_by_address(pickle->arena, &seen, fate, fate);
        }
    }
    close_gaps(pickle, dict);
    for (size_t i = 0; pk_is_kind(dict, PK_DICT) && i < fates->all.n; i++) {
        const Fate *fate = fates->all.at[i];
        if (fate->moves && !map_get_by_address(&seen, fate))
            pk_put(pickle, dict, pk_string(pickle, PK_STR, fate->key), path_of(pickle, fate->item));
    }
}

void fates_reindex(const Fates *fates, Pickle *pickle, Pk *dict, const char *attribute)
{
    PkVec pairs = pk_pairs(dict);
    for (size_t i = 0; i < pairs.n; i += 2) {
        PkVec state = pk_pairs(pk_attributes(pairs.at[i]));
        for (size_t k = 0; k < state.n; k += 2) {
            Pk *key = state.at[k + 1];
            if (!pk_is(state.at[k], attribute))
                continue;
            follow_key(fates, pickle, &key);
            state.at[k + 1] = key ? key : state.at[k + 1];
            pairs.at[i] = key ? pairs.at[i] : NULL;
        }
    }
    close_gaps(pickle, dict);
}

int fates_write_files(const Fates *fates, const Spread *spread, SpreadWriter *w, Err *err)
{
    EACH (const Holder, file, spread->files) {
        EACH_CHILD (item, file->model->root) {
            const Fate *fate =
                item->kind == ITEM_TENSOR ? map_get(&fates->of_key, item->key) : NULL;
            if (!fate || (fate->item && str_eq(fate->key, item->key)))
                continue;
            Draft *inner = spread_inner_draft(w, file);
            Item *copy = draft_item(inner, item);
            if (fate->item)
                draft_move(inner, copy, copy->parent, fate->key, KEY_TEXT);
            else
                draft_remove(inner, copy);
        }
    }
    for (size_t i = 0; i < w->draft->edits.n; i++)
        TRY(spread_write(w, w->draft->edits.at[i], err));
    return 0;
}
