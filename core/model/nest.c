#include "core/model/nest.h"

#include "core/base/path.h"
#include "core/base/text.h"
#include "core/model/landing.h"

#include <stdlib.h>

enum { MOST_PARTS = 32 };

static void free_owned(void *model)
{
    model_free(model);
}

/* Replaces `*model`, which may be flat or nested, with a nested model that owns it and has no items
 * yet. Whatever happens, the caller still has to free `*model`. */
static Model *begin_nested(Model **model)
{
    Model *owned = *model, *flat = owned->flat ? owned->flat : owned,
          *nested = malloc(sizeof *nested);
    if (!nested)
        arena_exhausted();
    *(*model = nested) = *flat;
    nested->arena = (Arena){0};
    nested->flat = flat;
    arena_defer(&nested->arena, free_owned, owned);
    nested->shown = NEW_ARRAY(&nested->arena, Item *, flat->items.n);
    nested->items.n = nested->item_count = nested->unshown.n = 0;
    return nested;
}

static Item *add_copy(Model *nested, Item *folder, const Item *stored, Str key)
{
    Item *item = nested->shown[stored->index] = arena_copy(&nested->arena, stored, sizeof *stored);
    item->key = key;
    item->first = item->last = NULL;
    item->stored = stored;
    nested->item_count++;
    if (key.n != stored->key.n && !item_note(stored, "name"))
        item->notes =
            arena_copy(&nested->arena, &(Note){"name", stored->key, item->notes}, sizeof(Note));
    if (folder)
        item_attach(item, folder);
    return item;
}

static Item *add_prefix(Model *nested, Item *folder, Str key)
{
    Item *prefix = model_add_item(nested, NULL, folder, ITEM_FOLDER, key);
    prefix->flags =
        ITEM_PREFIX | ITEM_PARAMS | ITEM_FREE | (folder->flags & (ITEM_OPEN | ITEM_NESTS));
    return prefix;
}

/* A prefix can be renamed or removed only if all that is in it can. */
static int finish(Model *nested, Err *err)
{
    TRY(model_finish(nested, err));
    for (size_t i = nested->items.n; i-- > 1;) {
        const Item *item = nested->items.at[i];
        if (!(item->flags & ITEM_FREE) && (item->parent->flags & ITEM_PREFIX))
            item->parent->flags &= ~ITEM_FREE;
    }
    return 0;
}

static bool is_plain_name(Str part)
{
    return part.n && part.at[0] != '.' && !path_is_backup(part);
}

/* Puts the offset of each part of the key but the first in `starts`, and returns their number. */
static size_t find_parts(const Map *siblings, Str key, size_t starts[MOST_PARTS])
{
    size_t n = 0;
    for (size_t i = 0, start = 0; i + 1 < key.n && n < MOST_PARTS; i++)
        if (key.at[i] == '.' && key.at[i + 1] != '.' &&
            is_plain_name((Str){key.at + start, i - start}) && !map_get(siblings, (Str){key.at, i}))
            start = starts[n++] = i + 1;
    while (n && !is_plain_name(str_from(key, starts[n - 1])))
        n--;
    return n;
}

/* A value makes no prefix. It lies in the prefixes of its layer's tensors, and moves with them. */
static void add_split(Model *nested, Arena *scratch, const Map *siblings, Map *prefixes,
                      const Item *child)
{
    size_t starts[MOST_PARTS], start = 0,
                               n = child->odd_key ? 0 : find_parts(siblings, child->key, starts);
    Item *folder = nested->shown[child->parent->index];
    for (size_t i = 0; i < n; start = starts[i++]) {
        Str spelled = {child->key.at, starts[i]};
        Item *prefix = map_get(prefixes, spelled);
        if (!prefix && !(child->flags & ITEM_PARAMS))
            break;
        if (!prefix)
            *map_slot(scratch, prefixes, spelled) = prefix =
                add_prefix(nested, folder, (Str){child->key.at + start, starts[i] - 1 - start});
        folder = prefix;
    }
    add_copy(nested, folder, child, str_from(child->key, start));
}

static void split_folder(Model *nested, const Item *stored)
{
    Arena *scratch = arena_child(&nested->arena);
    Map siblings = {0}, prefixes = {0};
    EACH_CHILD (child, stored)
        *map_slot(scratch, &siblings, child->key) = child;
    for (int values = 0; values < 2; values++)
        EACH_CHILD (child, stored)
            if ((stored->flags & ITEM_LIST) ? !values : (!(child->flags & ITEM_PARAMS)) == values)
                add_split(nested, scratch, &siblings, &prefixes, child);
    arena_free(scratch);
}

int model_nest(Model **model, Err *err)
{
    Model *nested = begin_nested(model);
    const Model *flat = nested->flat;
    nested->root = add_copy(nested, NULL, flat->root, flat->root->key);
    for (size_t i = 0; i < flat->items.n; i++)
        if (flat->items.at[i]->first)
            split_folder(nested, flat->items.at[i]);
    return finish(nested, err);
}

static bool is_prefix(const Item *item)
{
    return item->kind == ITEM_FOLDER && (!item->origin || (item->flags & ITEM_PREFIX));
}

static Item *twin_of(const Flattening *f, const Item *item)
{
    return item->origin ? draft_item(f->flat, item->origin->stored)
                        : map_get_by_address(&f->added, item);
}

/* The flat draft numbers the items of a list anew by itself. */
static Item *place_twin(Flattening *f, const Item *item, Item *folder, Str key)
{
    Draft *flat = f->flat;
    Item *twin = item->origin ? twin_of(f, item) : draft_add(flat, folder, item->kind, key);
    if (!item->origin)
        map_put_by_address(flat->arena, &f->added, item, twin);
    else if (twin->parent != folder || !(str_eq(twin->key, key) || (folder->flags & ITEM_LIST)))
        draft_move(flat, twin, folder, key, item->flags & ITEM_NUMBERED ? KEY_INTEGER : KEY_TEXT);
    if (item->kind == ITEM_TENSOR && item->tensor != twin->tensor)
        draft_set_tensor(flat, twin, item->tensor);
    if (item->kind == ITEM_VALUE && item->field != twin->field)
        draft_set_value(flat, twin, item->field->value);
    return twin;
}

static void flatten_folder(Flattening *f, const Item *from, Str prefix, Item *into, bool *kept)
{
    EACH_CHILD (item, from) {
        Buf key = {.arena = f->flat->arena};
        buf_str(&key, prefix);
        buf_str(&key, item->key);
        if (is_prefix(item)) {
            buf_byte(&key, '.');
            flatten_folder(f, item, buf_view(&key), into, kept);
            continue;
        }
        if (item->origin)
            kept[item->origin->stored->index] = true;
        flatten_folder(f, item, str(""), place_twin(f, item, into, buf_view(&key)), kept);
    }
}

static bool has_new_key(const Item *item)
{
    return !item->origin || item->parent->origin != item->origin->parent ||
           !str_eq(item->key, item->origin->key);
}

static int check_keys(Arena *arena, const Item *folder, Err *err)
{
    Arena *scratch = arena_child(arena);
    Map first_with = {0};
    EACH_CHILD (item, folder) {
        const Item **first = (const Item **)map_slot(scratch, &first_with, item->key);
        if (*first && (has_new_key(item) || has_new_key(*first)))
            return REFUSE(err, "another path has the key '%.*s' already", STR_ARG(item->key));
        *first = item;
    }
    arena_free(scratch);
    return 0;
}

int nest_flatten(Draft *nested, Flattening *out, Err *err)
{
    const Model *model = nested->model->flat;
    Draft *flat = draft_new(nested->arena, model);
    *out = (Flattening){.nested = nested, .flat = flat};
    flat->replacements = nested->replacements;
    flat->edit_of = nested->edit_of;
    for (size_t i = 0; i < nested->edits.n; i++)
        PUSH(flat->arena, &flat->edits, nested->edits.at[i]);
    EACH (const FieldEdit, edit, nested->fields)
        draft_set_field(flat, edit->field, edit->value);
    if (nested->surgeries)
        draft_set_surgeries(flat, nested->surgeries);
    if (!nested->root)
        return 0;
    bool *kept = NEW_ARRAY(flat->arena, bool, model->items.n);
    kept[0] = true;
    flatten_folder(out, nested->root, str(""), draft_item(flat, model->root), kept);
    for (size_t i = 1; i < model->items.n; i++)
        if (!kept[i] && kept[model->items.at[i]->parent->index])
            draft_remove(flat, flat->copies[i]);
    TRY(draft_finish(flat, err));
    for (const Item *item = flat->root; item; item = item_after(item, flat->root))
        TRY(item->first ? check_keys(flat->arena, item, err) : 0);
    return 0;
}

static void copy_paths(const Flattening *f, Model *nested, const Item *from, Item *into)
{
    EACH_CHILD (item, from) {
        const Item *stored = is_prefix(item) ? NULL : twin_of(f, item)->landed;
        Str key = arena_str(&nested->arena, item->key);
        Item *copy = is_prefix(item) ? add_prefix(nested, into, key)
                     : stored        ? add_copy(nested, into, stored, key)
                                     : NULL;
        if ((item->landed = copy))
            copy_paths(f, nested, item, copy);
    }
}

/* A prefix lands on the prefix of the same name, in the folder on which its parent has landed. */
static void land_by_name(const Flattening *f, const Model *nested, const Item *folder)
{
    Arena *scratch = arena_child(f->flat->arena);
    Map prefixes = {0};
    for (Item *item = folder->landed ? folder->landed->first : NULL; item; item = item->next)
        if (item->flags & ITEM_PREFIX)
            *map_slot(scratch, &prefixes, item->key) = item;
    for (Item *item = folder->first, *next; item; item = next) {
        const Item *stored = is_prefix(item) ? NULL : twin_of(f, item)->landed;
        next = item->next;
        item->landed = is_prefix(item) ? map_get(&prefixes, item->key)
                       : stored        ? model_shown(nested, stored)
                                       : NULL;
        if (item->first)
            land_by_name(f, nested, item);
        /* A prefix that is spelled in another way now still holds tensors that stay. */
        if (!item->landed && !item->first)
            item_detach(item);
    }
    arena_free(scratch);
}

int nest_land(Flattening *f, bool keep_paths, Model **next, Err *err)
{
    Item *root = draft_item(f->nested, f->nested->model->root);
    if (!keep_paths) {
        TRY(model_nest(next, err));
        root->landed = (*next)->root;
        land_by_name(f, *next, root);
        return 0;
    }
    Model *nested = begin_nested(next);
    const Model *flat = nested->flat;
    root->landed = nested->root = add_copy(nested, NULL, flat->root, flat->root->key);
    copy_paths(f, nested, root, nested->root);
    /* A format may make what the draft did not have, such as a value of a list with no tensor. */
    for (size_t i = 1; i < flat->items.n; i++)
        if (!nested->shown[i])
            add_copy(nested, nested->shown[flat->items.at[i]->parent->index], flat->items.at[i],
                     flat->items.at[i]->key);
    return finish(nested, err);
}

void nest_print_paths(Buf *out, const Model *model)
{
    for (size_t i = 1; i < model->items.n; i++) {
        const Item *item = model->items.at[i];
        buf_printf(out, "%u ", item->parent->index);
        if (item->stored)
            buf_printf(out, "%u\n", item->stored->index);
        else
            buf_printf(out, "/%s\n", item->name);
    }
}

/* One line of the text that nest_print_paths() writes. */
typedef struct {
    size_t folder;      /* the line of the folder that it is in */
    const Item *stored; /* NULL for a prefix */
    const Item *dict;   /* the flat folder whose items may be in it */
    Str start;          /* what the keys of those items start with */
    Str key;
} Place;

typedef VEC(Place) Places;

static bool read_place(Arena *arena, const Model *flat, const Places *places, Str line, Place *out)
{
    Buf key = {.arena = arena}, start = {.arena = arena};
    char *rest;
    *out = (Place){.folder = strtoul(arena_str(arena, line).at, &rest, 10)};
    const Place *folder = out->folder < places->n ? &places->at[out->folder] : NULL;
    if (!folder || !folder->dict || folder->dict->kind != ITEM_FOLDER)
        return false;
    if (str_starts(str(rest), " /")) {
        bool spelled = name_decode(&key, str(rest + 2));
        buf_str(&start, folder->start);
        buf_str(&start, buf_view(&key));
        buf_byte(&start, '.');
        *out = (Place){out->folder, NULL, folder->dict, buf_view(&start), buf_view(&key)};
        return spelled && key.n && start.n <= (size_t)MOST_PARTS * LONGEST_NAME;
    }
    size_t index = strtoul(rest, NULL, 10);
    const Item *item = index < flat->items.n ? flat->items.at[index] : NULL;
    if (!item || item->parent != folder->dict ||
        !str_eq((Str){item->key.at, MIN(item->key.n, folder->start.n)}, folder->start))
        return false;
    *out = (Place){out->folder, item, item, str(""), str_from(item->key, folder->start.n)};
    return true;
}

/* Whether the text has each item once. */
static bool read_places(Arena *arena, const Model *flat, Str text, Places *places)
{
    bool *seen = NEW_ARRAY(arena, bool, flat->items.n);
    size_t count = 1;
    PUSH(arena, places, (Place){.stored = flat->root, .dict = flat->root, .key = flat->root->key});
    for (Str line; (line = text_token(&text, "\n")).n;) {
        Place place;
        if (!read_place(arena, flat, places, line, &place) ||
            (place.stored && seen[place.stored->index]))
            return false;
        if (place.stored)
            count += seen[place.stored->index] = true;
        PUSH(arena, places, place);
    }
    return count == flat->items.n && places->n <= MOST_ITEMS;
}

int nest_take_paths(Model **model, Str text, Draft *landing, Err *err)
{
    Arena *arena = landing->arena;
    Places places = {0};
    Flattening f;
    Item *root = draft_item(landing, (*model)->root);
    if (!read_places(arena, (*model)->flat, text, &places))
        return 0;
    TRY(nest_flatten(landing, &f, err));
    draft_land_loosely(f.flat, (*model)->flat);
    Item **made = NEW_ARRAY(arena, Item *, places.n);
    Model *nested = begin_nested(model);
    for (size_t i = 0; i < places.n; i++) {
        const Place *place = &places.at[i];
        Item *folder = i ? made[place->folder] : NULL;
        made[i] = i && !place->stored
                      ? add_prefix(nested, folder, arena_str(&nested->arena, place->key))
                      : add_copy(nested, folder, place->stored, place->key);
    }
    root->landed = nested->root = made[0];
    TRY(finish(nested, err));
    land_by_name(&f, nested, root);
    return 1;
}
