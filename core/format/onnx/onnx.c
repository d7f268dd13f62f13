/* ONNX: one protobuf message with a graph, whose tensors lie within it or in files beside it. */
#include "core/format/onnx/data.h"
#include "core/format/onnx/meta.h"
#include "core/format/onnx/rules.h"
#include "core/format/onnx/write.h"

#include <inttypes.h>

/* A model starts with its version, and then comes a string or its graph. A TensorFlow model does
 * too, but with the version 1. A file named *.onnx may start with any of those fields. */
static int probe(Probe *probe, Err *err)
{
    static const char later_tags[] = "\x12\x1a\x22\x28\x32\x3a\x42\x72";
    enum { VERSION_TAG = 0x08, LARGEST_VERSION = 32 };
    Str head = probe->head;
    if (!probe->blob || head.n < 3)
        return 0;
    bool usual = head.at[0] == VERSION_TAG && head.at[1] > 1 && head.at[1] <= LARGEST_VERSION &&
                 char_in(head.at[2], later_tags);
    bool named =
        str_ends_nocase(str(probe->path), ".onnx") &&
        (head.at[0] == VERSION_TAG || (char_in(head.at[0], later_tags) && head.at[0] < ' '));
    return probe->minor = usual || named;
}

typedef struct {
    Model *model;
    Part *part;
    Onnx *onnx;
    Map folders; /* by the address of what each stands for */
} Loader;

static Item *folder_of(Loader *l, const void *subject, Item *parent, Str key)
{
    Item *folder = map_get_by_address(&l->folders, subject);
    if (!folder)
        map_put_by_address(&l->model->arena, &l->folders, subject,
                           folder = model_add_item(l->model, l->part, parent, ITEM_FOLDER, key));
    return folder;
}

static Item *home_of(Loader *l, const Weight *weight)
{
    const Block *block = weight->block;
    Item *folder = l->model->root;
    if (weight->holding == HELD_AS_PART)
        return (weight[-1].sparse ? weight[-1] : weight[-2]).item;
    if (block->program->own)
        folder = folder_of(l, block->program, folder_of(l, l, folder, str("functions")),
                           block->program->name);
    if (block->index) {
        folder = folder_of(l, block, folder, onnx_block_key(&l->model->arena, block->index));
        folder->own = weight->block;
    }
    return weight->holding == HELD_AS_ATTRIBUTE
               ? folder_of(l, &block->ops, folder, str("attributes"))
               : folder;
}

/* A tensor of strings has no raw bytes, and is a value of meta/. */
static int add_strings(Loader *l, Weight *weight, Err *err)
{
    Arena *arena = &l->model->arena;
    Value list =
        value_list(arena, VALUE_LIST, VALUE_STRING, onnx_run_count(weight->tensor, STRING_DATA));
    uint64_t total = 0;
    list.form = FORM_LINES;
    for (size_t i = 0; i < list.list.n; i++) {
        Span payload = onnx_payload(&l->onnx->file, weight->tensor, STRING_DATA, i);
        if ((total += payload.len) > LARGEST_VALUE)
            return FAIL(err, ENOTSUP, "it has more than %d bytes of strings", LARGEST_VALUE);
        list.list.at[i].type = VALUE_STRING;
        TRY(blob_load(arena, payload, &list.list.at[i].text, err));
    }
    weight->item = model_add_value(l->model, l->part, home_of(l, weight), weight->name, list);
    return 0;
}

static int add_tensor(Loader *l, Weight *weight, Err *err)
{
    const Ox__Tensor *message = weight->tensor;
    Tensor spec = {.dtype = onnx_dtype(message->type),
                   .shape = onnx_shape(message),
                   .storage = weight->extent.storage,
                   .offset = weight->extent.offset,
                   .flags = weight->var ? 0 : TENSOR_RIGID},
           *tensor;
    Blob *bytes = NULL;
    if (!spec.storage) {
        TRY(onnx_open_data(&l->model->arena, &l->onnx->file, message, &bytes, err));
        spec.storage = model_add_storage(l->model, l->part, bytes);
    }
    TRY(model_add_tensor(l->model, &spec, &tensor, err));
    weight->item = model_add_item(l->model, l->part, home_of(l, weight), ITEM_TENSOR, weight->name);
    weight->item->tensor = tensor;
    if (bytes && bytes->size > tensor->extent)
        model_add_unshown(l->model, NULL,
                          (Span){bytes, tensor->extent, bytes->size - tensor->extent},
                          "the %" PRIu64 " bytes that '%.*s' has beyond its shape",
                          bytes->size - tensor->extent, STR_ARG(weight->name));
    return 0;
}

static Span all_data(Loader *l, const Ox__Tensor *tensor)
{
    static const DataField fields[] = {FLOAT_DATA, INT32_DATA,  STRING_DATA, INT64_DATA,
                                       RAW_DATA,   DOUBLE_DATA, UINT64_DATA};
    Rope *all = rope_new(&l->model->arena);
    for (size_t i = 0; i < COUNT(fields); i++)
        for (size_t k = 0; k < onnx_run_count(tensor, fields[i]); k++)
            rope_add(all, onnx_payload(&l->onnx->file, tensor, fields[i], k));
    return blob_whole(&all->blob);
}

/* Salvaging goes past a tensor that is damaged. A tensor that cannot be shown is noted. */
static int tolerate(Loader *l, const Weight *weight, int rc, Err *err)
{
    if (rc == -ENOTSUP) {
        model_add_unshown(l->model, NULL, all_data(l, weight->tensor), "'%.*s', as %s",
                          STR_ARG(weight->name), err->msg);
        l->onnx->graphs.has_more |= weight->tensor->is_external != 0;
    } else if (rc < 0) {
        PUSH(&l->model->arena, &l->model->lost, weight->name);
        return model_tolerate(l->model, FAIL_WITHIN(err, rc, "'%.*s'", STR_ARG(weight->name)), err);
    }
    return 0;
}

static bool is_external(const Weight *weight)
{
    return weight->tensor && weight->tensor->is_external && onnx_dtype(weight->tensor->type);
}

/* Of two initializers with one name, the last counts, and neither can be renamed apart. */
static int add_weight(Loader *l, Weight *weight, Err *err)
{
    if (weight->sparse) {
        weight->item =
            model_add_item(l->model, l->part, home_of(l, weight), ITEM_FOLDER, weight->name);
        weight->item->flags = ITEM_PARTS;
    } else if (weight->extent.storage || !is_external(weight)) {
        TRY(tolerate(
            l, weight,
            (weight->tensor->type == ONNX_STRING ? add_strings : add_tensor)(l, weight, err), err));
    }
    if (weight->item && weight->op)
        weight->item->own = weight->op;
    if (!weight->item || !weight->var)
        return 0;
    weight->item->var = weight->var;
    weight->item->flags |= ITEM_FREE;
    if (((OnnxVar *)weight->var->own)->stores > 1)
        item_fix(weight->item);
    return 0;
}

static int load(Model *model, Part *part, Err *err)
{
    enum { FIRST_WITH_OPSETS = 3 };
    Onnx *onnx = part->own = NEW(&model->arena, Onnx);
    Loader l = {.model = model, .part = part, .onnx = onnx};
    TRY(onnx_read(&model->arena, &part->source->blob, model->salvage, &onnx->file, err));
    const Ox__Model *message = onnx->file.model;
    if (onnx->file.cut_short || (message->ir_version >= FIRST_WITH_OPSETS && !message->n_opsets))
        TRY(model_tolerate(model,
                           DAMAGED(err,
                                   "it ends at byte %" PRIu64
                                   ", before the operator sets that follow its graph",
                                   part->source->blob.size),
                           err));
    TRY(onnx_graphs(&model->arena, &onnx->file, &onnx->graphs, err));
    EACH (Weight, weight, onnx->graphs.weights)
        TRY(is_external(weight)
                ? tolerate(&l, weight, external_locate(model, part, &onnx->data, weight, err), err)
                : 0);
    external_share(model, part, &onnx->data);
    onnx_meta_load(model, part, message);
    EACH (Weight, weight, onnx->graphs.weights)
        TRY(add_weight(&l, weight, err));
    for (size_t i = 0; i < onnx->graphs.programs.n; i++)
        PUSH(&model->arena, &model->programs, onnx->graphs.programs.at[i]);
    model->root->flags |= ITEM_OPEN;
    model->names_files = onnx->data.n;
    if (onnx->data.n)
        model_set_patched_keystone(model, part->source);
    part->copies_as = part->format;
    if (onnx->graphs.has_more) {
        model_warn(model,
                   "it has graphs for training, or other parts with tensors, that are not shown");
        for (size_t i = 0; i < model->programs.n; i++)
            model->programs.at[i]->operable = false;
        model_fix(model, "parts of the model are not shown, and would be out of step");
    }
    return 0;
}

static int holds(const Tensor *old, DType dtype, Shape shape, Err *err)
{
    return onnx_type(dtype) ? 0 : REFUSE(err, "ONNX has no %s", dtype_name(dtype));
}

static int takes_key(const Part *part, Str key, Err *err)
{
    return key.n ? 0
                 : REFUSE(err, "a tensor needs a name, as ONNX takes an empty one for an input "
                               "that is left out");
}

static int create(Export *export, Blob **out, Err *err)
{
    return REFUSE(err, "an ONNX file needs a graph, so it can be made only from an ONNX model");
}

const Format format_onnx = {
    .name = "onnx",
    .suffixes = ".onnx",
    .rules = &onnx_rules,
    .probe = probe,
    .load = load,
    .holds = holds,
    .takes_key = takes_key,
    .rewrite = onnx_rewrite,
    .copy = onnx_copy,
    .create = create,
};
