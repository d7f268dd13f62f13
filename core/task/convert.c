#include "core/task/convert.h"

#include "core/base/text.h"
#include "core/base/workers.h"
#include "core/format/registry.h"
#include "core/num/cast.h"

#include <stdlib.h>

void convert_list_formats(Buf *out)
{
    size_t start = out->n;
    for (size_t i = 0; formats[i]; i++)
        if (formats[i]->create)
            buf_printf(out, "%s%s", out->n > start ? ", " : "", formats[i]->name);
}

int convert_find_format(const char *name, const char *path, const Format **out, Err *err)
{
    for (size_t i = 0; (*out = formats[i]); i++) {
        if (!formats[i]->create)
            continue;
        Str suffixes = str(formats[i]->suffixes);
        bool matches = name && strcasecmp(name, formats[i]->name) == 0;
        for (Str suffix; !name && (suffix = text_token(&suffixes, " ")).n;)
            matches |= strlen(path) >= suffix.n &&
                       strncasecmp(path + strlen(path) - suffix.n, suffix.at, suffix.n) == 0;
        if (matches)
            return 0;
    }
    Buf known = {0};
    convert_list_formats(&known);
    int rc = name ? FAIL(err, ENOEXEC, "'%s' is not one of the formats %s", name, buf_text(&known))
                  : FAIL(err, ENOEXEC,
                         "the name '%s' does not tell the format; give --format, one of %s", path,
                         buf_text(&known));
    buf_free(&known);
    return rc;
}

/* A tensor of the input, by its index. */
typedef struct {
    Cast cast;
    char *misfit; /* why it is not cast after all, or NULL */
    Tensor *made;
} Carried;

/* Things of one kind that the user is told of: how many, and the first. */
typedef struct {
    size_t count;
    const Item *first;
} Tally;

typedef struct {
    Arena *arena;
    const Model *model;
    const Format *format;
    Export *export;
    Carried **carried;
    Map names; /* of a flat output */
    Tally values, ties, lods, parts, structured, unstructured;
} Converter;

static const char *path_of(Arena *arena, const Item *item)
{
    Buf path = {.arena = arena};
    item_path(&path, item);
    return buf_text(&path);
}

static void count(Tally *tally, const Item *item)
{
    tally->first = tally->count++ ? tally->first : item;
}

static void remark(Converter *c, const Tally *tally, const char *what)
{
    if (tally->count)
        PUSH(c->arena, &c->export->remarks,
             arena_printf(c->arena, tally->count > 1 ? "%s: '%s' and %zu more" : "%s: '%s'", what,
                          path_of(c->arena, tally->first), tally->count - 1));
}

static int check_cast(void *converter, size_t index, Err *err)
{
    Carried *t = ((Converter *)converter)->carried[index];
    bool widens = t->cast.from == t->cast.to || t->cast.to == DT_FLOAT64 ||
                  (t->cast.to == DT_FLOAT32 && t->cast.from != DT_FLOAT64);
    int rc = widens ? 0 : cast_check(&t->cast, err);
    if (rc != -ERANGE)
        return rc;
    t->misfit = strdup(err->msg);
    t->cast.to = t->cast.from;
    t->cast.blob.size = t->cast.base->size;
    return 0;
}

static int plan_casts(Converter *c, DType dtype, Meter meter, Err *err)
{
    const Model *model = c->model;
    c->carried = NEW_ARRAY(c->arena, Carried *, model->tensors.n);
    for (size_t i = 0; i < model->tensors.n; i++) {
        const Tensor *tensor = model->tensors.at[i];
        DType to = dtype && dtypes[tensor->dtype].class == CLASS_FLOAT ? dtype : tensor->dtype;
        c->carried[i] = NEW(c->arena, Carried);
        TRY(cast_init(&c->carried[i]->cast, blob_metered(c->arena, tensor->bytes, meter),
                      tensor->dtype, to, ROUND_AS_TORCH, err));
    }
    int rc = workers_run(dtype ? model->tensors.n : 0, check_cast, c, err);
    for (size_t i = 0; i < model->tensors.n; i++) {
        char *misfit = c->carried[i]->misfit;
        if (!misfit)
            continue;
        arena_defer(c->arena, free, misfit);
        PUSH(c->arena, &c->export->remarks,
             arena_printf(c->arena, "'%s' stays %s: %s",
                          path_of(c->arena, model->tensors.at[i]->item),
                          dtype_name(model->tensors.at[i]->dtype), misfit));
    }
    return rc;
}

static int carry_tensor(Converter *c, const Item *from, Item *to, Err *err)
{
    Carried *t = c->carried[from->tensor->index];
    int rc = c->format->holds(NULL, t->cast.to, from->tensor->shape, err);
    if (rc < 0)
        return FAIL_WITHIN(err, rc, "cannot convert '%s'", path_of(c->arena, from));
    if (t->made && !c->format->ties)
        count(&c->ties, from);
    if (item_note(from, "lod"))
        count(&c->lods, from);
    if (!t->made) {
        t->made = NEW(c->arena, Tensor);
        *t->made = (Tensor){.dtype = t->cast.to,
                            .shape = from->tensor->shape,
                            .bytes = &t->cast.blob,
                            .extent = t->cast.blob.size,
                            .storage = NEW(c->arena, Storage)};
        t->made->storage->blob = t->made->bytes;
    }
    to->tensor = t->made;
    to->notes = from->notes;
    return 0;
}

/* An object's attributes are left behind, as they would be strays in a dict of its tensors. */
static bool is_kept(const Converter *c, const Item *value)
{
    if (value->parent->flags & ITEM_STRINGS)
        return c->format->strings;
    return c->format->nests && value->field->writable &&
           ((value->flags & ITEM_FREE) || (value->parent->flags & ITEM_LIST));
}

static int choose_key(Converter *c, const Item *from, Str prefix, Item *to, Err *err)
{
    const Str *structured =
        c->format->structured && from->var ? item_note(from, "structured_name") : NULL;
    Buf key = {.arena = c->arena};
    buf_str(&key, prefix);
    buf_str(&key, structured ? *structured : from->key);
    to->key = buf_view(&key);
    if (structured)
        to->notes = arena_copy(c->arena, &(Note){"name", from->key, to->notes}, sizeof(Note));
    if (c->format->structured && from->var)
        count(structured ? &c->structured : &c->unstructured, from);
    Buf unique = {.arena = c->arena};
    buf_printf(&unique, "%p/", (void *)to->parent);
    buf_str(&unique, to->key);
    void **taken = map_slot(c->arena, &c->names, buf_view(&unique));
    int rc = *taken                 ? REFUSE(err, "another would have the same name")
             : !utf8_valid(to->key) ? REFUSE(err, "its name is not UTF-8")
             : c->format->takes_key && !(from->flags & ITEM_STRINGS)
                 ? c->format->takes_key(NULL, to->key, err)
                 : 0;
    *taken = to;
    return rc < 0 ? FAIL_WITHIN(err, rc, "cannot convert '%s'", path_of(c->arena, from)) : 0;
}

/* A format that does not nest gets the path, joined by dots, as a name. */
static int carry_folder(Converter *c, const Item *from, Str prefix, Item *into, Err *err)
{
    EACH_CHILD (item, from) {
        bool strings = item->flags & ITEM_STRINGS;
        if (item->flags & ITEM_PARTS)
            count(&c->parts, item);
        if (item->kind == ITEM_VALUE && !is_kept(c, item)) {
            count(&c->values, item);
            into->flags &= ~ITEM_LIST;
            continue;
        }
        if (item->kind == ITEM_FOLDER &&
            !(strings
                  ? c->format->strings && item->first
                  : c->format->nests && (item->flags & (ITEM_PARAMS | ITEM_OPEN | ITEM_LIST)))) {
            TRY(carry_folder(c, item,
                             str(arena_printf(c->arena, "%.*s%.*s.", (int)prefix.n, prefix.at,
                                              (int)item->key.n, item->key.at)),
                             into, err));
            continue;
        }
        Item *copy = arena_copy(c->arena,
                                &(Item){.kind = item->kind,
                                        .flags = item->flags & (ITEM_LIST | ITEM_NUMBERED),
                                        .field = item->field},
                                sizeof(Item));
        item_attach(copy, into);
        if (item->kind == ITEM_TENSOR)
            TRY(carry_tensor(c, item, copy, err));
        TRY(choose_key(c, item, prefix, copy, err));
        TRY(carry_folder(c, item, str(""), copy, err));
    }
    return 0;
}

int convert_model(const Model *model, const Format *format, DType dtype, Meter meter,
                  Export *export, Blob **out, Err *err)
{
    Converter c = {.arena = export->arena, .model = model, .format = format, .export = export};
    Item *root = NEW(c.arena, Item);
    export->root = root;
    TRY(plan_casts(&c, dtype, meter, err));
    TRY(carry_folder(&c, model->root, str(""), root, err));
    remark(&c, &c.values, "left out values that the output cannot hold");
    remark(&c, &c.ties, "the output has no ties, so these are copies");
    remark(&c, &c.lods, "left out the LoD");
    remark(&c, &c.parts, "these are written as their parts");
    const char *names_file = model->parts.at[0]->format->names_file;
    if (names_file) {
        remark(&c, &c.structured,
               arena_printf(c.arena, "these take their training names from the %s", names_file));
        remark(&c, &c.unstructured,
               arena_printf(c.arena, "no %s gives a training name, so these keep the program's",
                            names_file));
    }
    if (model->programs.n && !export->program)
        PUSH(c.arena, &export->remarks, "left out the program");
    return format->create(export, out, err);
}
