/* The model is read again, so that the draft's edits change messages that nothing else holds. The
 * new lists of programs and weights are in step with the loaded model's. */
#include "core/format/onnx/write.h"

#include "core/format/onnx/data.h"
#include "core/format/onnx/fields.h"
#include "core/format/onnx/meta.h"
#include "core/format/onnx/operate.h"

/* Up to this version, every initializer is an input too. */
enum { LAST_WITH_INPUTS = 3, LARGEST_ALIGNMENT = 1 << 16 };

typedef struct {
    Arena *arena;
    const Draft *draft;
    const Onnx *old;
    OnnxFile file;
    OnnxGraphs graphs;
} Writer;

static Weight *fresh_weight(const Writer *w, const Weight *old)
{
    return &w->graphs.weights.at[old - w->old->graphs.weights.at];
}

/* The tensor that a weight is to have, or NULL if the weight goes or is not shown as a tensor. */
static const Tensor *future_tensor(const Writer *w, const Weight *old)
{
    const Item *item = old->item ? draft_kept(w->draft, old->item) : NULL;
    return item && item->kind == ITEM_TENSOR ? item->tensor : NULL;
}

/* Sets the dtype, the shape, or both, in each of a variable's declarations. */
static void redeclare(const Writer *w, const Var *var, DType dtype, const Value *shape)
{
    const OnnxVar *own = var->own;
    for (size_t i = 0; i < own->declarations.n; i++) {
        Ox__TensorType *type = onnx_tensor_type(own->declarations.at[i]);
        if (type && dtype) {
            type->has_element = true;
            type->element = onnx_type(dtype);
        }
        if (type && shape)
            onnx_shape_set(w->arena, type, shape);
    }
}

static void edit_field(Writer *w, const FieldEdit *edit)
{
    const Value *value = &edit->value;
    size_t index = field_program(edit->field)->index;
    const Field *field = w->graphs.programs.at[index]->fields.at[edit->field->id];
    if ((field->role == ROLE_DTYPE || field->role == ROLE_SHAPE) && !field->var->stored)
        onnx_declare(w->arena, field->var);
    if (field->role == ROLE_ATTR)
        onnx_attr_set(w->arena, field->own, value);
    else if (field->role == ROLE_INPUT)
        *(ProtobufCBinaryData *)field->own =
            proto_bytes(value->list.n ? value->list.at[0].text : str(""));
    else if (field->role == ROLE_DTYPE)
        redeclare(w, field->var, (DType)value->integer, NULL);
    else
        redeclare(w, field->var, DT_NONE, value);
}

static void set_layout(Ox__Tensor *message, const Tensor *tensor)
{
    message->has_type = true;
    message->type = onnx_type(tensor->dtype);
    message->dims = (int64_t *)tensor->shape.dim;
    message->n_dims = tensor->shape.rank;
}

/* A declaration that still fits the tensor keeps its symbols. */
static void follow_tensor(const Writer *w, const Var *var, const Tensor *tensor)
{
    const OnnxVar *own = var->own;
    Value shape = value_shape(tensor->shape);
    redeclare(w, var, tensor->dtype, NULL);
    for (size_t i = 0; i < own->declarations.n; i++) {
        Ox__TensorType *type = onnx_tensor_type(own->declarations.at[i]);
        if (type && type->shape &&
            !shape_fits(tensor->shape, onnx_shape_get(w->arena, type->shape).shape))
            onnx_shape_set(w->arena, type, &shape);
    }
}

static void store_inside(Writer *w, Ox__Tensor *message, const Tensor *tensor)
{
    external_drop(message);
    onnx_set_payload(w->arena, &w->file, message, RAW_DATA, draft_bytes(w->draft, tensor));
}

/* External data is left to plan_data() and onnx_copy(). */
static int edit_weight(Writer *w, const Weight *old, Err *err)
{
    const Item *item = draft_kept(w->draft, old->item);
    const Tensor *tensor = future_tensor(w, old);
    Weight *weight = fresh_weight(w, old);
    if (!item)
        return 0;
    if (item->parent->origin != old->item->parent)
        return REFUSE(err, "'%.*s' cannot move to another graph", STR_ARG(old->name));
    if (old->var && !str_eq(item->key, old->name))
        TRY(onnx_check_free(&w->draft->surgeries[old->block->program->index], weight->block,
                            weight->var, item->key, err));
    if (!tensor || tensor == old->item->tensor)
        return tensor && !old->extent.storage && w->draft->edit_of[tensor->storage->index]
                   ? onnx_store_data(w->arena, &w->file, weight->tensor,
                                     draft_storage(w->draft, tensor->storage), err)
                   : 0;
    set_layout(weight->tensor, tensor);
    follow_tensor(w, weight->var, tensor);
    if (!old->extent.storage)
        store_inside(w, weight->tensor, tensor);
    return 0;
}

static void add_input(Writer *w, Ox__Graph *graph, const Item *item)
{
    Ox__Declaration *input = proto_new(w->arena, &ox__declaration__descriptor);
    Value shape = value_shape(item->tensor->shape);
    input->has_name = true;
    input->name = proto_bytes(item->key);
    input->type = proto_new(w->arena, &ox__type__descriptor);
    input->type->dense = proto_new(w->arena, &ox__tensor_type__descriptor);
    input->type->dense->has_element = true;
    input->type->dense->element = onnx_type(item->tensor->dtype);
    onnx_shape_set(w->arena, input->type->dense, &shape);
    graph->inputs[graph->n_inputs++] = input;
}

static int add_initializer(Writer *w, const Item *item, Err *err)
{
    const Block *block = w->graphs.programs.at[0]->blocks.at[0];
    Ox__Graph *graph = block->own;
    Ox__Tensor *message = proto_new(w->arena, &ox__tensor__descriptor);
    TRY(onnx_check_free(w->draft->surgeries, block, NULL, item->key, err));
    message->has_name = true;
    message->name = proto_bytes(item->key);
    set_layout(message, item->tensor);
    store_inside(w, message, item->tensor);
    graph->initializers[graph->n_initializers++] = message;
    if (w->file.model->ir_version <= LAST_WITH_INPUTS)
        add_input(w, graph, item);
    return 0;
}

static int add_initializers(Writer *w, Err *err)
{
    Ox__Graph *graph = w->file.model->graph;
    size_t count = 0;
    EACH_CHILD (item, w->draft->root)
        count += !item->origin;
    graph->initializers = proto_grow(w->arena, graph->initializers, graph->n_initializers, count);
    graph->inputs = proto_grow(w->arena, graph->inputs, graph->n_inputs, count);
    EACH_CHILD (item, w->draft->root)
        TRY(item->origin ? 0 : add_initializer(w, item, err));
    return 0;
}

static int edit_model(Writer *w, const Part *part, Err *err)
{
    TRY(onnx_read(w->arena, &part->source->blob, false, &w->file, err));
    TRY(onnx_graphs(w->arena, &w->file, &w->graphs, err));
    onnx_meta_store(w->draft, w->file.model);
    EACH (const FieldEdit, edit, w->draft->fields)
        edit_field(w, edit);
    EACH (const Weight, old, w->old->graphs.weights)
        TRY(old->item ? edit_weight(w, old, err) : 0);
    for (size_t i = 0; i < w->graphs.programs.n; i++)
        onnx_operate(w->arena, w->graphs.programs.at[i], &w->draft->surgeries[i]);
    return add_initializers(w, err);
}

/* The largest power of two that divides the offsets of all the file's tensors. */
static uint64_t alignment_of(const DataFile *file)
{
    uint64_t bits = LARGEST_ALIGNMENT;
    for (size_t i = 0; i < file->extents.n; i++)
        bits |= file->extents.at[i]->bytes.off;
    return bits & -bits;
}

/* The tensors keep their order, and their places too up to the first that changes its size. Gives
 * NULL if no tensor is left. */
static Blob *lay_out(Writer *w, const DataFile *file)
{
    Rope *rope = rope_new(w->arena);
    Blob *was = &file->source->blob;
    uint64_t alignment = alignment_of(file), end = 0;
    bool is_used = false;
    for (size_t i = 0; i < file->extents.n; i++) {
        const Weight *old = (Weight *)file->extents.at[i];
        const Tensor *tensor = future_tensor(w, old);
        Span place = old->extent.bytes;
        if (tensor) {
            Blob *bytes = draft_bytes(w->draft, tensor);
            uint64_t unit = MAX(alignment, dtype_width(tensor->dtype));
            bool in_step = rope->blob.size == end && place.off >= end;
            rope_add(rope, in_step ? (Span){was, end, place.off - end}
                                   : (Span){blob_zeros(), 0, -rope->blob.size % unit});
            if (rope->blob.size != place.off || bytes->size != place.len)
                external_set_place(w->arena, fresh_weight(w, old)->tensor, rope->blob.size,
                                   bytes->size);
            rope_add(rope, blob_whole(bytes));
            is_used = true;
        }
        end = MAX(end, place.off + place.len);
    }
    if (rope->blob.size == end)
        rope_add(rope, (Span){was, end, was->size - end});
    return is_used ? &rope->blob : NULL;
}

/* Where tensors cannot move, one that has a new layout goes into the model's own file, and leaves
 * its old bytes behind. */
static void plan_data(Writer *w, const Part *part, const DataFile *file, Plan *plan)
{
    bool reshaped = false, written = false;
    for (size_t i = 0; i < file->extents.n; i++) {
        const Weight *old = (Weight *)file->extents.at[i];
        reshaped |= future_tensor(w, old) != old->item->tensor;
        written |= w->draft->edit_of[old->extent.storage->index] != NULL;
    }
    bool moves = reshaped && external_can_move(w->arena, part, file);
    for (size_t i = 0; i < file->extents.n; i++) {
        const Weight *old = (Weight *)file->extents.at[i];
        const Tensor *tensor = future_tensor(w, old);
        if (moves || written)
            external_drop_checksum(fresh_weight(w, old)->tensor);
        if (!moves && tensor && tensor != old->item->tensor)
            store_inside(w, fresh_weight(w, old)->tensor, tensor);
    }
    if (moves) {
        plan_put(plan, file->source, lay_out(w, file));
    } else if (written) {
        Rope *rope = rope_new(w->arena);
        extents_patch(rope, file->extents, &file->source->blob, 0, w->draft);
        plan_put(plan, file->source, &rope->blob);
    }
}

int onnx_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    Writer w = {.arena = plan->arena, .draft = draft, .old = part->own};
    Blob *content;
    TRY(edit_model(&w, part, err));
    EACH (const DataFile, file, w.old->data)
        plan_data(&w, part, file, plan);
    TRY(onnx_write(w.arena, &w.file, &content, err));
    plan_put(plan, part->source, content);
    return 0;
}

/* The draft of a copy has not been judged by a mount, so its dtypes are checked here. */
static int check_copy(const Writer *w, const Weight *old, Err *err)
{
    const Tensor *tensor = future_tensor(w, old);
    int rc = 0;
    if (tensor && tensor->dtype != old->item->tensor->dtype)
        rc = REFUSE(err, "the ops that use it need all their operands in one dtype, and ckptfs "
                         "adds no casts to a graph");
    return rc < 0 ? FAIL_WITHIN(err, rc, "cannot convert '%.*s'", STR_ARG(old->name)) : 0;
}

int onnx_copy(const Part *part, const Draft *draft, Blob **out, Err *err)
{
    Writer w = {.arena = draft->arena, .draft = draft, .old = part->own};
    EACH (const Weight, old, w.old->graphs.weights)
        TRY(old->item ? check_copy(&w, old, err) : 0);
    TRY(edit_model(&w, part, err));
    EACH (const Weight, old, w.old->graphs.weights)
        if (old->extent.storage && future_tensor(&w, old))
            store_inside(&w, fresh_weight(&w, old)->tensor, future_tensor(&w, old));
    return onnx_write(w.arena, &w.file, out, err);
}
