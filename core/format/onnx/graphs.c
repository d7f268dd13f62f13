#include "core/format/onnx/graphs.h"

#include "core/format/onnx/data.h"
#include "core/format/onnx/fields.h"
#include "core/num/number.h"

#include <inttypes.h>

/* An attribute's tensor of up to this many elements is shown in the program, not in params/. */
enum { FEW_ELEMENTS = 8 };

typedef struct {
    Arena *arena;
    const OnnxFile *file;
    OnnxGraphs *out;
} Builder;

static Var *define(Builder *b, Block *block, Str name, size_t born)
{
    Var *var = map_get(&block->var_named, name);
    if (!var) {
        var = block_add_var(b->arena, block, name, "unknown", false);
        var->born = born;
        var->dtype.writable = var->shape.writable = true;
        var->shape.value.form = FORM_SYMBOLIC;
        var->own = NEW(b->arena, OnnxVar);
    }
    return var;
}

static int add_weight(Builder *b, Weight weight, Err *err)
{
    const Ox__Sparse *sparse = weight.sparse;
    if (sparse && (!sparse->values || !sparse->indices))
        return DAMAGED(err, "a sparse tensor lacks its values or its indices");
    PUSH(b->arena, &b->out->weights, weight);
    for (size_t i = 0; sparse && i < 2; i++)
        PUSH(b->arena, &b->out->weights,
             (Weight){.holding = HELD_AS_PART,
                      .name = str(i ? "indices" : "values"),
                      .block = weight.block,
                      .tensor = i ? sparse->indices : sparse->values});
    return 0;
}

static const char *type_word(int64_t element, bool sparse)
{
    return sparse ? "sparse_tensor" : element == ONNX_STRING ? "string_tensor" : "tensor";
}

/* Until a declaration says more, the variable has the tensor's own layout. */
static int add_stored(Builder *b, Weight weight, size_t born, Err *err)
{
    const Ox__Tensor *values = weight.sparse ? weight.sparse->values : weight.tensor;
    if (!values)
        return DAMAGED(err, "a sparse tensor lacks its values");
    if (!weight.constant)
        weight.name = proto_str(values->name);
    Var *var = weight.var = define(b, weight.block, weight.name, born);
    TRY(add_weight(b, weight, err));
    DType dtype = onnx_dtype(values->type);
    ((OnnxVar *)var->own)->stores++;
    var->stored = STORED_ALWAYS;
    var->dtype.writable = var->shape.writable = false;
    var->persistable.value.integer = true;
    var->type.value.text = str(type_word(values->type, weight.sparse));
    if (dtype)
        var_set_layout(var, dtype,
                       weight.sparse ? (Shape){weight.sparse->dims, weight.sparse->n_dims}
                                     : onnx_shape(values),
                       !weight.sparse);
    return 0;
}

/* Gives false if the tensor is too large, or cannot be read. */
static bool print_elements(Builder *b, const Ox__Tensor *tensor, Buf *out)
{
    DType dtype = onnx_dtype(tensor->type);
    char text[NUMBER_TEXT], elements[FEW_ELEMENTS * 16];
    size_t n = shape_count(onnx_shape(tensor)), width = dtype_width(dtype);
    Blob *bytes;
    Err ignored;
    if (tensor->is_external || dtypes[dtype].class == CLASS_PACKED || n > FEW_ELEMENTS ||
        onnx_open_data(b->arena, b->file, tensor, &bytes, &ignored) < 0 ||
        blob_read(bytes, elements, n * width, 0, &ignored) < 0)
        return false;
    for (size_t i = 0; i < n; i++) {
        buf_byte(out, ' ');
        buf_add(out, text, number_print(text, dtype, elements + i * width));
    }
    return true;
}

static void print_layout(Buf *out, const Ox__Tensor *tensor)
{
    buf_puts(out, tensor->type == ONNX_STRING ? "string [" : dtype_name(onnx_dtype(tensor->type)));
    buf_puts(out, tensor->type == ONNX_STRING ? "" : " [");
    shape_print(out, onnx_shape(tensor));
    buf_byte(out, ']');
}

/* Lists an attribute's tensors, and appends a line of text for each. */
static int add_attr_tensors(Builder *b, Block *block, Op *op, Str owner, Ox__Attr *attr, Buf *text,
                            Err *err)
{
    size_t dense = attr->n_tensors + (attr->tensor != NULL),
           all = dense + attr->n_sparses + (attr->sparse != NULL);
    for (size_t i = 0; i < all; i++) {
        Weight weight = {.holding = HELD_AS_ATTRIBUTE, .block = block, .op = op};
        if (i < dense)
            weight.tensor = i < attr->n_tensors ? attr->tensors[i] : attr->tensor;
        else
            weight.sparse = i - dense < attr->n_sparses ? attr->sparses[i - dense] : attr->sparse;
        weight.name = str(arena_printf(b->arena, all > 1 ? "%.*s.%.*s.%zu" : "%.*s.%.*s",
                                       STR_WHOLE(owner), STR_WHOLE(proto_str(attr->name)), i));
        buf_puts(text, i ? "\n" : "");
        buf_puts(text, weight.tensor ? "" : "sparse");
        if (weight.tensor)
            print_layout(text, weight.tensor);
        if (!weight.tensor || !print_elements(b, weight.tensor, text))
            TRY(add_weight(b, weight, err));
    }
    return 0;
}

static int add_block(Builder *b, Block *block, Ox__Graph *graph, Err *err);

static int add_attr_graphs(Builder *b, Op *op, const Ox__Attr *attr, Buf *text, Err *err)
{
    for (size_t i = 0; i < attr->n_graphs + (attr->graph != NULL); i++) {
        Block *inner = program_add_block(b->arena, op->block->program, (int64_t)op->block->index);
        PUSH(b->arena, &op->blocks, inner);
        buf_printf(text, "%s%zu", text->n ? "\n" : "", inner->index);
        TRY(add_block(b, inner, i < attr->n_graphs ? attr->graphs[i] : attr->graph, err));
    }
    return 0;
}

static bool is_constant(const Ox__Node *node)
{
    Str domain = proto_str(node->domain);
    const Ox__Attr *attr = node->n_attrs == 1 ? node->attrs[0] : NULL;
    return str_is(proto_str(node->type), "Constant") && (!domain.n || str_is(domain, "ai.onnx")) &&
           node->n_outputs == 1 && node->outputs[0].len && attr && !attr->tensor != !attr->sparse &&
           !attr->graph && !attr->n_graphs && !attr->n_tensors && !attr->n_sparses;
}

static int add_attr(Builder *b, Op *op, Ox__Attr *attr, Err *err)
{
    Ox__Node *node = op->own;
    Value value = onnx_attr_get(b->arena, attr);
    Buf text = {.arena = b->arena};
    Str owner = proto_str(node->n_outputs ? node->outputs[0] : node->type);
    if (op->role == OP_DECLARES) {
        Weight weight = {.name = owner,
                         .block = op->block,
                         .tensor = attr->tensor,
                         .sparse = attr->sparse,
                         .constant = node};
        TRY(add_stored(b, weight, op->index + 1, err));
        print_layout(&text, attr->tensor ? attr->tensor : attr->sparse->values);
    } else {
        TRY(add_attr_tensors(b, op->block, op, owner, attr, &text, err));
        TRY(add_attr_graphs(b, op, attr, &text, err));
    }
    for (size_t i = 0; i <= attr->n_value_types; i++) {
        buf_puts(&text, i && i < attr->n_value_types ? "\n" : "");
        onnx_print_type(&text, i < attr->n_value_types ? attr->value_types[i] : attr->value_type);
    }
    if (attr->refers_to.len)
        buf_printf(&text, "@%.*s", STR_WHOLE(proto_str(attr->refers_to)));
    else if (!text.n && !value.type)
        buf_printf(&text, "<attribute of kind %" PRId64 ">", attr->kind);
    Field *field = fields_add(b->arena, &op->attrs, proto_str(attr->name),
                              text.n ? value_str(VALUE_TEXT, buf_view(&text)) : value);
    field->writable = !text.n;
    field->own = attr;
    return 0;
}

/* An optional input or output that is left out has an empty name, and here an empty slot. */
static void add_slots(Builder *b, Fields *slots, ProtobufCBinaryData *names, size_t n,
                      bool writable)
{
    RESERVE(b->arena, slots, n);
    for (size_t i = 0; i < n; i++) {
        Field *slot = fields_add(b->arena, slots, str(arena_printf(b->arena, "%zu", i)),
                                 onnx_names(b->arena, &names[i], names[i].len > 0));
        slot->writable = writable;
        slot->own = &names[i];
    }
}

static void add_text(Builder *b, Fields *fields, const char *name, ProtobufCBinaryData text,
                     bool incidental)
{
    if (text.len)
        fields_add(b->arena, fields, str(name), value_str(VALUE_TEXT, proto_str(text)))
            ->incidental = incidental;
}

static int add_node(Builder *b, Block *block, Ox__Node *node, Err *err)
{
    Op *op = block_add_op(b->arena, block, proto_str(node->type));
    op->own = node;
    op->role = is_constant(node) ? OP_DECLARES : OP_COMPUTES;
    add_text(b, &op->extras, "name", node->name, true);
    add_text(b, &op->extras, "domain", node->domain, false);
    add_text(b, &op->extras, "overload", node->overload, false);
    add_slots(b, &op->inputs, node->inputs, node->n_inputs, true);
    add_slots(b, &op->outputs, node->outputs, node->n_outputs, false);
    for (size_t i = 0; i < node->n_attrs; i++)
        TRY(add_attr(b, op, node->attrs[i], err));
    for (size_t i = 0; i < node->n_outputs; i++)
        if (node->outputs[i].len)
            define(b, block, proto_str(node->outputs[i]), op->index + 1);
    return 0;
}

/* An input that has an initializer need not be fed. */
static void add_ends(Builder *b, Block *block, const char *name, Ox__Declaration **ends, size_t n,
                     bool are_inputs)
{
    Value names = value_list(b->arena, VALUE_NAMES, VALUE_STRING, n);
    names.list.n = 0;
    for (size_t i = 0; i < n; i++)
        if (!are_inputs || !define(b, block, proto_str(ends[i]->name), 0)->stored)
            names.list.at[names.list.n++] = value_str(VALUE_STRING, proto_str(ends[i]->name));
    fields_add(b->arena, &block->extras, str(name), names);
    if (block->index == 0 && block->own == b->file->model->graph)
        program_add_ends(b->arena, block->program, name, names);
    else if (block->index == 0)
        fields_add(b->arena, &block->program->facts, str(name), names);
}

static int add_block(Builder *b, Block *block, Ox__Graph *graph, Err *err)
{
    block->own = graph;
    add_text(b, &block->extras, "name", graph->name, false);
    for (size_t i = 0; i < graph->n_initializers; i++)
        TRY(add_stored(b, (Weight){.block = block, .tensor = graph->initializers[i]}, 0, err));
    for (size_t i = 0; i < graph->n_sparses; i++)
        TRY(add_stored(b, (Weight){.block = block, .sparse = graph->sparses[i]}, 0, err));
    add_ends(b, block, "feeds", graph->inputs, graph->n_inputs, true);
    add_ends(b, block, "fetches", graph->outputs, graph->n_outputs, false);
    for (size_t i = 0; i < graph->n_nodes; i++)
        TRY(add_node(b, block, graph->nodes[i], err));
    return 0;
}

/* A variable shows the first of its declarations that has a type. A name that is declared, but that
 * nothing makes, gets a variable that no op can use. */
static void declare(Builder *b, Block *block, Ox__Declaration **declarations, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        Str name = proto_str(declarations[i]->name);
        Var *var = block_find_var(block, name, NULL);
        var = var ? var : define(b, block, name, SIZE_MAX);
        OnnxVar *own = var->own;
        const Ox__TensorType *type = onnx_tensor_type(declarations[i]);
        Buf text = {.arena = b->arena};
        if (type)
            buf_puts(&text, type_word(type->element, !declarations[i]->type->dense));
        else
            onnx_print_type(&text, declarations[i]->type);
        if (!text.n)
            continue;
        PUSH(b->arena, &own->declarations, declarations[i]);
        if (own->declarations.n > 1)
            continue;
        var->type.value.text = var->stored ? var->type.value.text : buf_view(&text);
        var->type.typed = !type;
        if (type && onnx_dtype(type->element))
            var->dtype.value = value_int(VALUE_DTYPE, onnx_dtype(type->element));
        if (type && type->shape)
            var->shape.value = onnx_shape_get(b->arena, type->shape);
        if (!var->stored) {
            var->dtype.writable = type && (var->dtype.value.type || !type->element);
            var->shape.writable = type;
        }
    }
}

static void declare_all(Builder *b, Block *block)
{
    const Ox__Graph *graph = block->own;
    declare(b, block, graph->inputs, graph->n_inputs);
    declare(b, block, graph->outputs, graph->n_outputs);
    declare(b, block, graph->others, graph->n_others);
    for (size_t i = 0; i < graph->n_annotations; i++) {
        for (size_t k = 0; k < graph->annotations[i]->n_pairs; k++) {
            Var *var =
                block_find_var(block, proto_str(graph->annotations[i]->pairs[k]->value), NULL);
            if (var)
                var->why_needed = "the graph names it as another tensor's scale or zero point";
        }
    }
}

static int add_program(Builder *b, Ox__Graph *graph, Value opsets, Program **out, Err *err)
{
    Program *program = *out = NEW(b->arena, Program);
    program->single_inputs = program->operable = true;
    PUSH(b->arena, &b->out->programs, program);
    fields_add(b->arena, &program->facts, str("version"),
               value_int(VALUE_INT64, b->file->model->ir_version));
    fields_add(b->arena, &program->facts, str("op_versions"), opsets);
    TRY(add_block(b, program_add_block(b->arena, program, -1), graph, err));
    for (size_t i = 0; i < program->blocks.n; i++)
        declare_all(b, program->blocks.at[i]);
    program_finish(b->arena, program);
    return 0;
}

static Ox__Declaration **declare_names(Builder *b, const ProtobufCBinaryData *names, size_t n)
{
    Ox__Declaration **all = NEW_ARRAY(b->arena, Ox__Declaration *, n);
    while (n--)
        (all[n] = proto_new(b->arena, &ox__declaration__descriptor))->name = names[n];
    return all;
}

static int add_function(Builder *b, Ox__Function *function, Err *err)
{
    Ox__Graph *graph = proto_new(b->arena, &ox__graph__descriptor);
    Program *program;
    graph->nodes = function->nodes;
    graph->n_nodes = function->n_nodes;
    graph->others = function->others;
    graph->n_others = function->n_others;
    graph->inputs = declare_names(b, function->inputs, graph->n_inputs = function->n_inputs);
    graph->outputs = declare_names(b, function->outputs, graph->n_outputs = function->n_outputs);
    TRY(add_program(b, graph, onnx_opsets(b->arena, function->opsets, function->n_opsets), &program,
                    err));
    program->own = function;
    program->name = proto_str(function->name);
    add_text(b, &program->facts, "domain", function->domain, false);
    add_text(b, &program->facts, "overload", function->overload, false);
    for (size_t i = 0; i < function->n_defaults; i++) {
        Ox__Attr *attr = function->defaults[i];
        Value value = onnx_attr_get(b->arena, attr);
        Buf text = {.arena = b->arena};
        b->out->has_more |= attr->graph || attr->n_graphs;
        TRY(add_attr_tensors(b, program->blocks.at[0], NULL, str("default"), attr, &text, err));
        fields_add(b->arena, &program->blocks.at[0]->extras,
                   str(arena_printf(b->arena, "default.%.*s", STR_WHOLE(proto_str(attr->name)))),
                   text.n ? value_str(VALUE_TEXT, buf_view(&text)) : value);
    }
    return 0;
}

int onnx_graphs(Arena *arena, const OnnxFile *file, OnnxGraphs *out, Err *err)
{
    const Ox__Model *model = file->model;
    Builder b = {arena, file, out};
    *out = (OnnxGraphs){.has_more = model->n_trainings};
    TRY(add_program(&b, model->graph, onnx_opsets(arena, model->opsets, model->n_opsets),
                    &(Program *){0}, err));
    for (size_t i = 0; i < model->n_functions; i++)
        TRY(add_function(&b, model->functions[i], err));
    return 0;
}
