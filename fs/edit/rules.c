/* What a checkpoint can hold: the checks that both a request and a judgement make. */
#include "core/base/path.h"
#include "core/base/text.h"
#include "fs/edit/internal.h"

#include <inttypes.h>

bool name_is_scratch(const Node *folder, const char *name)
{
    Str s = str(name);
    bool by_view =
        folder->area == AREA_TEXT || (folder->area == AREA_NPY && !str_ends_nocase(s, ".npy"));
    return by_view || (folder->names && folder->names->scratch) || name[0] == '.' ||
           path_is_backup(s);
}

static const Part *part_of(const Tree *tree, const Tensor *tensor)
{
    const Model *model = tree->store.model;
    return tensor ? tensor->storage->part : model->parts.at[model->parts.n - 1];
}

bool format_has_ties(const Tree *tree, const Tensor *tensor)
{
    return part_of(tree, tensor)->format->ties && !(tensor && (tensor->flags & TENSOR_UNTIED));
}

/* The stored variables are the folder's own names, which cannot collide unseen. */
static bool names_a_variable(const Model *model, Str key)
{
    for (size_t p = 0; p < model->programs.n; p++) {
        for (size_t b = 0; b < model->programs.at[p]->blocks.n; b++) {
            const Var *var = map_get(&model->programs.at[p]->blocks.at[b]->var_named, key);
            if (var && !var->stored)
                return true;
        }
    }
    return false;
}

static int check_key(const Tree *tree, Str key, Err *err)
{
    const Part *part = part_of(tree, NULL);
    if (!utf8_valid(key))
        return REFUSE(err, "a name must be UTF-8");
    if (tree->store.model->declared && names_a_variable(tree->store.model, key))
        return REFUSE(err, "the program has another variable of that name");
    return part->format->takes_key ? part->format->takes_key(part, key, err) : 0;
}

int check_name(const Tree *tree, const Node *folder, const char *name, unsigned what,
               const Item *moved, Err *err)
{
    const Item *item = folder_item(tree, folder);
    unsigned takes = item ? item->flags : folder->area == AREA_PARAMS ? ITEM_OPEN | ITEM_NESTS : 0;
    bool stays = moved && moved->parent == item;
    if (!stays && !(takes & what))
        return FAIL(err, EPERM, "the checkpoint cannot take a new %s in this folder",
                    what == ITEM_NESTS            ? "folder"
                    : folder->area == AREA_PARAMS ? "tensor"
                                                  : "value");
    if (moved && strcmp(name, moved->name) == 0)
        return 0;
    Buf key = {0};
    int rc = name_decode(&key, str(name)) ? check_key(tree, buf_view(&key), err)
                                          : REFUSE(err,
                                                   "a name has at most %d bytes, and spells %% as "
                                                   "%%25, and / and control bytes likewise",
                                                   LONGEST_NAME);
    buf_free(&key);
    /* A tensor and a value in one folder are keys of one dict. */
    const Link *twin =
        item ? tree->link_of[folder->area == AREA_PARAMS ? AREA_META : AREA_PARAMS][item->index]
             : NULL;
    const Link *other = twin ? folder_find(twin->node, name) : NULL;
    if (rc == 0 && other && other->origin && other->origin != moved)
        return FAIL(err, EEXIST, "%s/ has that name already",
                    folder->area == AREA_PARAMS ? "meta" : "params");
    return rc;
}

int check_free(const Item *item, Err *err)
{
    if (item && (item->flags & ITEM_FREE))
        return 0;
    if (item && (item->flags & ITEM_NAMELESS))
        return FAIL(err, EPERM,
                    "with no program, a record is known only by its position, so it cannot be "
                    "renamed or removed");
    return FAIL(err, EPERM,
                "it is part of a program, a module, a list or a shared object, so it cannot be "
                "renamed, or removed without its folder");
}

bool layout_differs(const Tensor *tensor, const Layout *layout)
{
    return !tensor || tensor->dtype != layout->dtype ||
           !shape_eq(tensor->shape, layout_shape(layout));
}

int check_layout(const Tree *tree, const Tensor *old, const Layout *layout, Err *err)
{
    if (!layout_differs(old, layout))
        return 0;
    if (old && (old->flags & TENSOR_RIGID))
        return REFUSE(err, "the checkpoint cannot change the shape or dtype of this tensor");
    const Format *format = part_of(tree, old)->format;
    return format->holds ? format->holds(old, layout->dtype, layout_shape(layout), err)
                         : REFUSE(err, "the checkpoint has no shard to put a tensor in");
}

int check_size(const Tensor *old, const Layout *layout, uint64_t size, Err *err)
{
    uint64_t wanted = old ? old->bytes->size : 0;
    if (layout_differs(old, layout) &&
        shape_bytes(layout_shape(layout), layout->dtype, &wanted, err) < 0)
        return -EINVAL;
    if (size == wanted)
        return 0;
    return REFUSE(err, "it has %" PRIu64 " bytes, and %s wants %" PRIu64, size,
                  layout_text(layout->dtype, layout_shape(layout)).at, wanted);
}

int parse_field(Arena *arena, const Value *like, Stage *stage, Value *out, Err *err)
{
    Str text;
    if (stage->blob.size > LARGEST_VALUE)
        return REFUSE(err, "it is longer than the limit of %d bytes", LARGEST_VALUE);
    TRY(blob_load(arena, blob_whole(&stage->blob), &text, err));
    return value_parse(arena, like, text, out, err);
}

typedef struct {
    const Field *field;
    Stage *stage;
    Arena arena;
} FieldCheck;

static int try_field(void *context, Err *err)
{
    FieldCheck *check = context;
    Value value;
    return parse_field(&check->arena, &check->field->value, check->stage, &value, err);
}

int check_field(const Field *field, Stage *stage, Err *err)
{
    FieldCheck check = {.field = field, .stage = stage};
    int rc = arena_guard(try_field, &check, err);
    arena_free(&check.arena);
    return rc;
}
