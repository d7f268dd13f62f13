#include "core/format/torch/pickled.h"
#include "core/format/torch/types.h"
#include "core/format/torch/versions.h"
#include "core/model/strides.h"

enum { ARG_REQUIRES_GRAD = 4 };

typedef struct {
    Edit edit;
    const TorchScope *scope; /* or NULL */
    TorchOutput *output;
    Map by_key; /* from the keys in the graph, old and new, to what is written for them */
    Map key_of; /* from a new tensor to its storage's key */
} Writer;

/* A key that no pickle has, until the storage is written and gets its number. */
static const char *new_storage(Writer *w, const Tensor *tensor, size_t width)
{
    Arena *arena = w->edit.pickle->arena;
    void **key = map_slot(arena, &w->key_of,
                          arena_str(arena, (Str){(const char *)&tensor, sizeof(Tensor *)}));
    if (!*key) {
        WrittenStorage storage = {.content = edit_bytes(&w->edit, tensor), .width = width};
        *key = arena_printf(arena, "\n%zu", w->key_of.n);
        *map_slot(arena, &w->by_key, str(*key)) = arena_copy(arena, &storage, sizeof storage);
    }
    return *key;
}

static bool can_have_grad(DType dtype)
{
    return dtypes[dtype].class >= CLASS_FLOAT;
}

/* Sets the function and the arguments that rebuild a tensor. `old_args` may be NULL. */
static void set_call(Writer *w, const Tensor *tensor, const Pk *old_args, Pk **callee, Pk **args)
{
    Pickle *p = w->edit.pickle;
    const TorchType *type = torch_type(tensor->dtype);
    bool typed = type->typed || w->output->flavor == FLAVOR_CPP;
    size_t width = typed ? dtype_width(tensor->dtype) : 1;
    int64_t strides[MOST_DIMENSIONS];
    tensor_strides(&(Tensor){.shape = tensor->shape}, strides);

    Pk *class = typed ? pk_global(p, "torch", arena_printf(p->arena, "%sStorage", type->storage))
                      : pk_global(p, "torch.storage", "UntypedStorage");
    Pk *location =
        old_args ? pk_at(pk_at(old_args, 0)->items.at[0], ID_LOCATION) : pk_str(p, "cpu");
    Pk *id = PK_TUPLE_OF(p, pk_str(p, "storage"), class, pk_str(p, new_storage(w, tensor, width)),
                         location, pk_int(p, (int64_t)(tensor->bytes->size / width)));
    if (w->output->flavor == FLAVOR_LEGACY)
        PUSH(p->arena, &id->items, pk_new(p, PK_NONE));
    /* torch cannot load the call for newer dtypes if it asks for a gradient. */
    const Pk *grad = typed ? pk_at(old_args, ARG_REQUIRES_GRAD) : NULL;
    *callee = pk_global(p, "torch._utils", typed ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3");
    *args = PK_TUPLE_OF(
        p, pk_sequence(p, PK_PERSID, &id, 1), pk_int(p, 0),
        pk_ints(p, tensor->shape.dim, tensor->shape.rank), pk_ints(p, strides, tensor->shape.rank),
        pk_bool(p, pk_is_kind(grad, PK_BOOL) && grad->integer && can_have_grad(tensor->dtype)),
        pk_call(p, pk_global(p, "collections", "OrderedDict"), pk_new(p, PK_TUPLE)));
    if (!typed)
        PUSH(p->arena, &(*args)->items, pk_global(p, "torch", dtype_name(tensor->dtype)));
}

static int update(Edit *edit, Pk *node, const Tensor *tensor, Err *err)
{
    Rebuild r;
    if (!torch_find_rebuild(node, &r))
        return REFUSE(err, "a bare storage cannot change its shape or dtype");
    set_call(edit->context, tensor, *r.args, r.callee, r.args);
    return 0;
}

static void set_part(Pickle *p, Pk **parts, size_t index, Pk *node)
{
    *parts = pk_clone(p, *parts);
    if (index < (*parts)->items.n)
        (*parts)->items.at[index] = node;
    else
        PUSH(p->arena, &(*parts)->items, node);
}

static void retype(Edit *edit, Pk *outer, DType dtype)
{
    enum { PARAMETER_GRAD = 1, DEVICE_DTYPE = 1, DEVICE_GRAD = 3 };
    Pickle *p = edit->pickle;
    Pk **parts;
    Wrapper wrapper;
    for (int i = 0; i < MOST_NESTING && (wrapper = torch_wrapper(outer, &parts)); i++) {
        if (wrapper == WRAPS_DEVICE)
            set_part(p, parts, DEVICE_DTYPE, pk_global(p, "torch", dtype_name(dtype)));
        if (!can_have_grad(dtype) && (wrapper == WRAPS_DEVICE || wrapper == WRAPS_PARAMETER))
            set_part(p, parts, wrapper == WRAPS_DEVICE ? DEVICE_GRAD : PARAMETER_GRAD,
                     pk_bool(p, false));
        outer = pk_at(*parts, 0);
    }
}

static int create(Edit *edit, const Item *item, Pk **out, Err *err)
{
    Writer *w = edit->context;
    if (w->output->flavor == FLAVOR_ARRAYS)
        return edit_new_array(edit, item->tensor, out, err);
    TRY(torch_holds(NULL, item->tensor->dtype, item->tensor->shape, err));
    *out = pk_call(edit->pickle, NULL, NULL);
    set_call(w, item->tensor, NULL, &(*out)->callee, &(*out)->args);
    return 0;
}

static const char *choose_key(TorchOutput *output, Arena *arena, const TorchStorage *old)
{
    if (output->free_key && old)
        return old->key.at;
    return arena_printf(arena, "%zu", output->free_key ? output->free_key++ : output->storages.n);
}

static int number_storage(void *context, Pk *persid, Err *err)
{
    Writer *w = context;
    Pickle *p = w->edit.pickle;
    Pk *id = persid->items.at[0];
    /* Only the legacy format can give a class along with its source. */
    if (w->output->flavor == FLAVOR_PYTHON && pk_is(pk_at(id, ID_KIND), "module") &&
        pk_is_kind(pk_at(id, ID_CLASS), PK_GLOBAL))
        pk_become(persid, pk_at(id, ID_CLASS));
    if (!torch_storage_id(persid))
        return 0;
    WrittenStorage **written =
        (WrittenStorage **)map_slot(p->arena, &w->by_key, pk_text(pk_at(id, ID_KEY)));
    if (!*written) {
        const TorchStorage *old = torch_storage_of(w->scope, persid);
        WrittenStorage storage = {
            .old = old, .content = draft_storage(w->edit.draft, old->storage), .width = old->width};
        *written = arena_copy(p->arena, &storage, sizeof storage);
    }
    if (!(*written)->key) {
        (*written)->key = choose_key(w->output, p->arena, (*written)->old);
        PUSH(p->arena, &w->output->storages, *written);
    }
    /* A copy, as another persistent id may share the tuple and must still find its old key. */
    id = pk_clone(p, id);
    id->items.at[ID_KEY] = pk_str(p, (*written)->key);
    id->items.n = w->output->flavor == FLAVOR_PYTHON ? ID_VIEW : id->items.n;
    persid->items.at[0] = id;
    return w->output->inline_storage ? w->output->inline_storage(p, persid, *written, err) : 0;
}

static const Dialect dialect = {
    .unwrap = torch_unwrap, .update = update, .retype = retype, .create = create};

int torch_rewrite_pickle(const Part *part, const Draft *draft, Pickle *pickle,
                         const TorchScope *scope, TorchOutput *output, Err *err)
{
    Writer w = {.scope = scope, .output = output};
    w.edit = (Edit){.part = part,
                    .draft = draft,
                    .pickle = pickle,
                    .dialect = &dialect,
                    .context = &w,
                    .root_mapping = scope->root_mapping};
    TRY(edit_apply(&w.edit, err));
    versions_follow_renames(&w.edit);
    return pickle_write(pickle, number_storage, &w, output->out, err);
}

int torch_create_pickle(const Item *root, TorchOutput *output, Err *err)
{
    Pickle pickle = {.arena = output->out->arena, .protocol = 2}, *p = &pickle;
    Writer w = {.output = output};
    w.edit = (Edit){.pickle = p, .dialect = &dialect, .context = &w};
    TRY(edit_build(&w.edit, root, err));
    if (output->flavor == FLAVOR_CPP)
        p->root = pk_call(p, pk_global(p, "torch.jit._pickle", "restore_type_tag"),
                          PK_TUPLE_OF(p, p->root, pk_str(p, "Dict[str, Tensor]")));
    return pickle_write(p, number_storage, &w, output->out, err);
}
