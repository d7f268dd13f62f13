#include "core/format/onnx/operate.h"

#include "core/format/onnx/data.h"
#include "core/format/onnx/fields.h"

static bool is_within(const Block *inner, const Block *outer)
{
    while (inner && inner != outer)
        inner = inner->owner ? inner->owner->block : NULL;
    return inner;
}

int onnx_check_free(const Surgery *s, const Block *block, const Var *var, Str name, Err *err)
{
    for (size_t b = 0; b < block->program->blocks.n; b++) {
        const Block *other = block->program->blocks.at[b];
        const Var *namesake = map_get(&other->var_named, name);
        if (namesake && namesake != var && !var_goes(s, namesake) &&
            !s->new_names[namesake->number].at &&
            (is_within(block, other) || is_within(other, block)))
            return REFUSE(err, "block %zu has a value named '%.*s' already", b, STR_ARG(name));
    }
    return 0;
}

typedef VEC(Ox__Declaration *) Declarations;

static Ox__Declaration *new_declaration(Arena *arena, Str name)
{
    Ox__Declaration *declaration = proto_new(arena, &ox__declaration__descriptor);
    declaration->has_name = true;
    declaration->name = proto_bytes(name);
    return declaration;
}

static Ox__Declaration *find(Ox__Declaration *const *declarations, size_t n, Str name)
{
    while (n--)
        if (str_eq(proto_str(declarations[n]->name), name))
            return declarations[n];
    return NULL;
}

/* A graph may list a value with no type, and that entry then gets one. */
void onnx_declare(Arena *arena, const Var *var)
{
    OnnxVar *own = var->own;
    Ox__Graph *graph = var->block->own;
    if (own->declarations.n)
        return;
    bool is_function = var->block->program->own && !var->block->index;
    Ox__Declaration *entry = find(graph->others, graph->n_others, var->name);
    if (!entry && !is_function)
        entry = find(graph->inputs, graph->n_inputs, var->name);
    if (!entry && !is_function)
        entry = find(graph->outputs, graph->n_outputs, var->name);
    if (!entry) {
        graph->others = proto_grow(arena, graph->others, graph->n_others, 1);
        graph->others[graph->n_others++] = entry = new_declaration(arena, var->name);
    }
    entry->type = proto_new(arena, &ox__type__descriptor);
    entry->type->dense = proto_new(arena, &ox__tensor_type__descriptor);
    PUSH(arena, &own->declarations, entry);
}

/* A value that is both an input and an output is in both lists, as two messages. A stored value
 * need have no declaration, and then has its tensor's layout. */
static Ox__Declaration *declaration_for_end(Arena *arena, const Var *var)
{
    const OnnxVar *own = var->own;
    if (own->declarations.n)
        return arena_copy(arena, own->declarations.at[0], sizeof(Ox__Declaration));
    Ox__Declaration *entry = new_declaration(arena, var->name);
    entry->type = proto_new(arena, &ox__type__descriptor);
    Ox__TensorType *type = entry->type->dense = proto_new(arena, &ox__tensor_type__descriptor);
    type->has_element = true;
    type->element =
        var->dtype.value.type ? onnx_type((DType)var->dtype.value.integer) : ONNX_STRING;
    if (var->shape.value.type)
        onnx_shape_set(arena, type, &var->shape.value);
    return entry;
}

static Map index_by_name(Arena *arena, Ox__Declaration *const *declarations, size_t n)
{
    Map named = {0};
    for (size_t i = 0; i < n; i++)
        *map_slot(arena, &named, proto_str(declarations[i]->name)) = declarations[i];
    return named;
}

/* An end that is dropped joins the graph's other declarations, and a new end leaves them. The
 * inputs that have an initializer are not listed in feeds, and stay. */
static void set_ends(Arena *arena, const Block *top, const Ends *ends, bool feeds)
{
    Ox__Graph *graph = top->own;
    Ox__Declaration ***list = feeds ? &graph->inputs : &graph->outputs;
    size_t *n = feeds ? &graph->n_inputs : &graph->n_outputs;
    Map old = index_by_name(arena, *list, *n);
    Declarations fresh = {0}, others = {0};
    EACH (const End, end, *ends) {
        const Var *var = end->var ? top->program->vars.at[end->var->number] : NULL;
        Ox__Declaration *entry = var ? map_get(&old, var->name) : NULL;
        if (var)
            PUSH(arena, &fresh, entry ? entry : declaration_for_end(arena, var));
    }
    Map listed = index_by_name(arena, fresh.at, fresh.n);
    for (size_t i = 0; i < graph->n_others; i++)
        if (!map_get(&listed, proto_str(graph->others[i]->name)))
            PUSH(arena, &others, graph->others[i]);
    Map declared = index_by_name(arena, others.at, others.n),
        across = feeds ? index_by_name(arena, graph->outputs, graph->n_outputs)
                       : index_by_name(arena, graph->inputs, graph->n_inputs);
    for (size_t i = 0; i < *n; i++) {
        Str name = proto_str((*list)[i]->name);
        const Var *var = block_find_var(top, name, NULL);
        if (feeds && var && var->stored)
            PUSH(arena, &fresh, (*list)[i]);
        else if (!map_get(&listed, name) && !map_get(&declared, name) && !map_get(&across, name))
            PUSH(arena, &others, (*list)[i]);
    }
    *list = fresh.at;
    *n = fresh.n;
    graph->others = others.at;
    graph->n_others = others.n;
}

typedef struct {
    const Block *block;
    const Surgery *s;
} Scope;

/* Returns false if the name is that of a variable that goes. */
static bool rename_one(Scope scope, ProtobufCBinaryData *name)
{
    const Var *var = block_find_var(scope.block, proto_str(*name), NULL);
    if (var && scope.s->new_names[var->number].at)
        *name = proto_bytes(var_name_after(scope.s, var));
    return !var_goes(scope.s, var);
}

static void rename_all(Scope scope, ProtobufCBinaryData *names, size_t n)
{
    while (n--)
        rename_one(scope, &names[n]);
}

static void follow_declarations(Scope scope, Ox__Declaration **declarations, size_t *n)
{
    size_t kept = 0;
    for (size_t i = 0; i < *n; i++)
        if (rename_one(scope, &declarations[i]->name))
            declarations[kept++] = declarations[i];
    *n = kept;
}

static void follow_nodes(Scope scope, Ox__Graph *graph)
{
    graph->n_nodes = 0;
    for (size_t i = 0; i < scope.block->ops.n; i++) {
        const Op *op = scope.block->ops.at[i];
        Ox__Node *node = op->own;
        if (op_goes(scope.s, op))
            continue;
        graph->nodes[graph->n_nodes++] = node;
        rename_all(scope, node->inputs, node->n_inputs);
        for (size_t k = 0; k < node->n_outputs; k++) {
            const Var *var = map_get(&scope.block->var_named, proto_str(node->outputs[k]));
            if (var && node->outputs[k].len)
                node->outputs[k] = proto_bytes(result_name_after(scope.s, op, var));
        }
        for (size_t k = 0; k < node->n_placements; k++)
            for (size_t s = 0; s < node->placements[k]->n_shardings; s++)
                rename_one(scope, &node->placements[k]->shardings[s]->subject);
    }
}

static void follow_tensors(Scope scope, Ox__Graph *graph)
{
    size_t dense = 0, sparse = 0, annotations = 0;
    for (size_t i = 0; i < graph->n_initializers; i++)
        if (rename_one(scope, &graph->initializers[i]->name))
            graph->initializers[dense++] = graph->initializers[i];
    for (size_t i = 0; i < graph->n_sparses; i++)
        if (rename_one(scope, &graph->sparses[i]->values->name))
            graph->sparses[sparse++] = graph->sparses[i];
    for (size_t i = 0; i < graph->n_annotations; i++) {
        Ox__Annotation *annotation = graph->annotations[i];
        for (size_t k = 0; k < annotation->n_pairs; k++)
            rename_one(scope, &annotation->pairs[k]->value);
        if (rename_one(scope, &annotation->subject))
            graph->annotations[annotations++] = annotation;
    }
    graph->n_initializers = dense;
    graph->n_sparses = sparse;
    graph->n_annotations = annotations;
}

static void open_sizes(Ox__Type *type)
{
    while (type && (type->sequence || type->maybe || type->map))
        type = type->map ? type->map->held : (type->sequence ? type->sequence : type->maybe)->held;
    const Ox__Shape *shape = type && type->dense ? type->dense->shape : NULL;
    for (size_t i = 0; shape && i < shape->n_dims; i++)
        shape->dims[i]->has_size = false;
}

void onnx_operate(Arena *arena, const Program *program, const Surgery *s)
{
    Ox__Function *function = program->own;
    const Block *top = program->blocks.at[0];
    for (size_t i = 0; i < s->program->vars.n; i++) {
        const OnnxVar *own = program->vars.at[i]->own;
        for (size_t k = 0; s->sizes_open[i] && k < own->declarations.n; k++)
            open_sizes(own->declarations.at[k]->type);
    }
    if (s->feeds.changed)
        set_ends(arena, top, &s->feeds, true);
    if (s->fetches.changed)
        set_ends(arena, top, &s->fetches, false);
    for (size_t b = 0; b < program->blocks.n; b++) {
        Scope scope = {program->blocks.at[b], s};
        Ox__Graph *graph = scope.block->own;
        follow_declarations(scope, graph->inputs, &graph->n_inputs);
        follow_declarations(scope, graph->outputs, &graph->n_outputs);
        follow_declarations(scope, graph->others, &graph->n_others);
        follow_nodes(scope, graph);
        follow_tensors(scope, graph);
    }
    if (!function)
        return;
    const Ox__Graph *graph = top->own;
    rename_all((Scope){top, s}, function->inputs, function->n_inputs);
    rename_all((Scope){top, s}, function->outputs, function->n_outputs);
    function->n_nodes = graph->n_nodes;
    function->others = graph->others;
    function->n_others = graph->n_others;
}
