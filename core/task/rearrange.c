#include "core/task/rearrange.h"

#include "core/base/path.h"
#include "core/base/text.h"
#include "core/model/unpacking.h"

typedef struct {
    Conversion *c;
    Arena *arena;
    Draft *draft;
    const bool *chosen;
    const char **path_of; /* by item index: the new path of a leaf */
    bool *moves;          /* by item index: it is a leaf that moves, or holds only such leaves */
    Map at;               /* from a path to the draft's item that is to have it */
    Map vacated;          /* from a path to the draft's folder that all leaves move out of */
} Mover;

static bool is_leaf(const Item *item)
{
    return !item->first || (item->flags & (ITEM_PARTS | ITEM_STRINGS));
}

static int choose(Mover *m, Err *err)
{
    Conversion *c = m->c;
    Choice *choice = &c->request->choice;
    m->chosen = choice_mark(m->arena, choice, c->model);
    TRY(choice_check(m->arena, choice, c->model, NULL, err));
    for (size_t i = 1; i < c->model->items.n; i++) {
        const Item *item = c->model->items.at[i];
        if (m->chosen[i] || !m->chosen[item->parent->index])
            continue;
        c->in_place &= (item->flags & (ITEM_FREE | ITEM_REMOVABLE)) != 0;
        draft_remove(m->draft, m->draft->copies[i]);
    }
    return 0;
}

/* A pattern for a layer matches its bias too, which has no two axes to swap. */
static int mark_transposed(Mover *m, Err *err)
{
    Conversion *c = m->c;
    Patterns patterns = c->request->transposed;
    const Item **first_of = NEW_ARRAY(m->arena, const Item *, c->model->tensors.n);
    c->transposed = NEW_ARRAY(m->arena, bool, c->model->items.n);
    for (size_t i = 1; patterns.n && i < c->model->items.n; i++) {
        const Item *item = c->model->items.at[i];
        if (!m->chosen[i] || item->kind != ITEM_TENSOR || item->tensor->shape.rank < 2)
            continue;
        const Item **first = &first_of[item->tensor->index];
        const char *path = conversion_path(c, item);
        bool by_training_name = patterns_match(patterns, training_path(m->arena, item));
        c->transposed[i] = patterns_match(patterns, path) || by_training_name;
        if (c->transposed[i] &&
            (dtypes[dtype_unpacked(tensor_readable(item->tensor).dtype)].class == CLASS_PACKED ||
             (item->parent->flags & ITEM_PARTS)))
            return REFUSE(
                err, "'%s' is packed, or one part of a tensor, so it cannot be transposed", path);
        *first = *first ? *first : item;
        c->in_place &= c->transposed[i] == c->transposed[(*first)->index] &&
                       !(c->transposed[i] && (item->tensor->flags & TENSOR_RIGID));
    }
    EACH (const Pattern, pattern, patterns)
        if (!pattern->matched)
            return FAIL(err, ENOENT,
                        "the pattern '%s' matches no chosen tensor of two or more dimensions%s",
                        pattern->text, hint_of_names(m->arena, pattern->text, c->model, NULL));
    return 0;
}

/* If the output's keys are training names, the renamings apply to the training names. */
static void gather_leaves(const Mover *m, const Item *folder, Leaves *out)
{
    EACH_CHILD (item, folder) {
        if (!m->chosen[item->index] || item_is_about(item))
            continue;
        if (is_leaf(item))
            PUSH(m->arena, out,
                 (Leaf){item, m->c->format->structured ? training_path(m->arena, item)
                                                       : conversion_path(m->c, item)});
        else
            gather_leaves(m, item, out);
    }
}

static bool note_moves(Mover *m, const Item *item)
{
    const char *path = conversion_path(m->c, item), *wanted = m->path_of[item->index];
    bool moves = is_leaf(item) ? wanted && strcmp(wanted, path) != 0 : true;
    for (const Item *child = is_leaf(item) ? NULL : item->first; child; child = child->next)
        if (m->chosen[child->index])
            moves &= note_moves(m, child);
    if (item->parent && (!moves || !is_leaf(item)))
        *map_slot(m->arena, moves ? &m->vacated : &m->at, str(path)) =
            m->draft->copies[item->index];
    return m->moves[item->index] = moves;
}

/* The new path of an item. A folder has one only if all that is in it keeps its name there. */
static const char *path_as_whole(const Mover *m, const Item *item)
{
    const char *path = NULL;
    if (is_leaf(item))
        return m->path_of[item->index];
    EACH_CHILD (child, item) {
        if (!m->chosen[child->index])
            continue;
        const char *own = path_as_whole(m, child), *slash = own ? strrchr(own, '/') : NULL;
        if (!slash || strcmp(slash + 1, child->name) != 0 ||
            (path && !str_is((Str){own, (size_t)(slash - own)}, path)))
            return NULL;
        path = path ? path : arena_str(m->arena, (Str){own, (size_t)(slash - own)}).at;
    }
    return path;
}

static Str key_of(const Mover *m, const char *name)
{
    Buf key = {.arena = m->arena};
    return name_decode(&key, str(name)) ? buf_view(&key) : str(name);
}

static int refuse_namesake(const char *path, Err *err)
{
    return REFUSE(
        err, "two tensors or values would be named '%s'; give them different names, or --drop one",
        path);
}

/* Gives the draft's folder for a path, and what follows that in it. */
static int folder_for(Mover *m, const char *path, Item **out, const char **name, Err *err)
{
    const char *slash = strrchr(path, '/'), *own;
    Item *above;
    *out = m->draft->root;
    if (!*(*name = slash ? slash + 1 : path) || slash == path)
        return REFUSE(err, "the new name '%s' is empty, or has an empty part", path);
    if (!slash)
        return 0;
    Str folder = arena_str(m->arena, (Str){path, (size_t)(slash - path)});
    if ((*out = map_get(&m->at, folder)))
        return (*out)->kind == ITEM_FOLDER ? 0 : refuse_namesake(folder.at, err);
    TRY(folder_for(m, folder.at, &above, &own, err));
    *out = map_get(&m->vacated, folder);
    if (!*out || (*out)->parent != above || !str_eq((*out)->key, (*out)->origin->key)) {
        m->c->in_place &= (above->flags & ITEM_NESTS) != 0;
        *out = draft_add(m->draft, above, ITEM_FOLDER, key_of(m, own));
        (*out)->flags |= ITEM_PARAMS | ITEM_OPEN | ITEM_NESTS;
        (*out)->name = own;
    }
    *map_slot(m->arena, &m->at, folder) = *out;
    return 0;
}

static void claim(Mover *m, Item *item, const char *path)
{
    *map_slot(m->arena, &m->at, str(path)) = item;
    EACH_CHILD (child, item)
        claim(m, child, arena_printf(m->arena, "%s/%s", path, child->name));
}

static int move_to(Mover *m, const Item *item, const char *path, Err *err)
{
    Item *copy = m->draft->copies[item->index], *folder;
    const char *name;
    TRY(folder_for(m, path, &folder, &name, err));
    if (strstr(name, "%~") && strcmp(name, item->name) != 0)
        return REFUSE(err,
                      "cannot rename '%s': its key is too long or repeated, so its path does not "
                      "spell the key",
                      conversion_path(m->c, item));
    unsigned needs = folder == copy->parent      ? 0
                     : item->kind == ITEM_TENSOR ? ITEM_OPEN
                                                 : ITEM_NESTS;
    m->c->in_place &= (item->flags & ITEM_FREE) && (folder->flags & needs) == needs;
    draft_move(m->draft, copy, folder, strcmp(name, item->name) == 0 ? item->key : key_of(m, name),
               item_key_type(item));
    copy->odd_key = strcmp(name, item->name) == 0 ? item->odd_key : NULL;
    claim(m, copy, path);
    return 0;
}

/* A folder moves whole, and so keeps its type, unless it is to join another or go into itself. */
static int move_below(Mover *m, const Item *folder, Err *err)
{
    EACH_CHILD (item, folder) {
        if (!m->chosen[item->index] || (is_leaf(item) && !m->moves[item->index]))
            continue;
        const char *path = m->moves[item->index] ? path_as_whole(m, item) : NULL,
                   *old = conversion_path(m->c, item);
        bool free = path && !map_get(&m->at, str(path));
        if (is_leaf(item) && !free) {
            int rc = refuse_namesake(path, err);
            return FAIL_WITHIN(err, rc, "cannot rename '%s'", old);
        }
        if (is_leaf(item) || (free && !path_below(old, path) &&
                              map_get(&m->at, str(old)) != m->draft->copies[item->index]))
            TRY(move_to(m, item, path, err));
        else
            TRY(move_below(m, item, err));
    }
    return 0;
}

static void remove_vacated(Mover *m)
{
    for (size_t i = m->c->model->items.n; i-- > 1;) {
        Item *folder = m->draft->copies[i];
        if (m->moves[i] && !is_leaf(folder->origin) && !folder->first) {
            m->c->in_place &= (folder->flags & ITEM_FREE) != 0;
            draft_remove(m->draft, folder);
        }
    }
}

static int rename_all(Mover *m, Err *err)
{
    Conversion *c = m->c;
    Leaves leaves = {0};
    gather_leaves(m, c->model->root, &leaves);
    EACH (const Renaming, renaming, c->request->renamings)
        TRY(renaming_apply(renaming, leaves, c->export, err));
    m->path_of = NEW_ARRAY(m->arena, const char *, c->model->items.n);
    m->moves = NEW_ARRAY(m->arena, bool, c->model->items.n);
    EACH (const Leaf, leaf, leaves)
        m->path_of[leaf->item->index] = leaf->path;
    note_moves(m, c->model->root);
    TRY(move_below(m, c->model->root, err));
    remove_vacated(m);
    return 0;
}

int rearrange(Conversion *c, Err *err)
{
    Mover m = {.c = c, .arena = c->arena, .draft = c->draft = draft_new(c->arena, c->model)};
    draft_item(m.draft, c->model->root);
    c->in_place = true;
    TRY(choose(&m, err));
    TRY(mark_transposed(&m, err));
    return c->request->renamings.n ? rename_all(&m, err) : 0;
}
