#include "core/format/onnx/names.h"

static bool is_within(const Block *inner, const Block *outer)
{
    while (inner && inner != outer)
        inner = inner->owner ? inner->owner->block : NULL;
    return inner;
}

int names_check_free(const Block *block, const Var *var, Str name, const NewNames *names, Err *err)
{
    for (size_t b = 0; b < block->program->blocks.n; b++) {
        const Block *other = block->program->blocks.at[b];
        const Var *namesake = map_get(&other->var_named, name);
        if (namesake && namesake != var && !map_get_by_address(names, namesake) &&
            (is_within(block, other) || is_within(other, block)))
            return REFUSE(err, "block %zu has a value named '%.*s' already", b, STR_ARG(name));
    }
    return 0;
}

typedef struct {
    const Block *block;
    const NewNames *names;
} Scope;

/* Returns false if the name is that of a variable that goes. */
static bool rename_one(Scope scope, ProtobufCBinaryData *name)
{
    const Var *var = block_find_var(scope.block, proto_str(*name), NULL);
    const Str *fresh = var ? map_get_by_address(scope.names, var) : NULL;
    if (fresh && fresh->at)
        *name = proto_bytes(*fresh);
    return !fresh || fresh->at;
}

static void rename_all(Scope scope, ProtobufCBinaryData *names, size_t n)
{
    while (n--)
        rename_one(scope, &names[n]);
}

static void rename_declared(Scope scope, Ox__Declaration **declarations, size_t *n)
{
    size_t kept = 0;
    for (size_t i = 0; i < *n; i++)
        if (rename_one(scope, &declarations[i]->name))
            declarations[kept++] = declarations[i];
    *n = kept;
}

static void rename_in_node(Scope scope, Ox__Node *node)
{
    rename_all(scope, node->inputs, node->n_inputs);
    rename_all(scope, node->outputs, node->n_outputs);
    for (size_t i = 0; i < node->n_placements; i++)
        for (size_t k = 0; k < node->placements[i]->n_shardings; k++)
            rename_one(scope, &node->placements[i]->shardings[k]->subject);
}

static void rename_in_graph(Scope scope, Ox__Graph *graph)
{
    rename_declared(scope, graph->inputs, &graph->n_inputs);
    rename_declared(scope, graph->outputs, &graph->n_outputs);
    rename_declared(scope, graph->others, &graph->n_others);
    for (size_t i = 0; i < graph->n_initializers; i++)
        rename_one(scope, &graph->initializers[i]->name);
    for (size_t i = 0; i < graph->n_sparses; i++)
        rename_one(scope, &graph->sparses[i]->values->name);
    for (size_t i = 0; i < graph->n_nodes; i++)
        rename_in_node(scope, graph->nodes[i]);
    for (size_t i = graph->n_annotations; i--;) {
        Ox__Annotation *annotation = graph->annotations[i];
        for (size_t k = 0; k < annotation->n_pairs; k++)
            rename_one(scope, &annotation->pairs[k]->value);
        if (!rename_one(scope, &annotation->subject))
            proto_remove(graph->annotations, &graph->n_annotations, annotation);
    }
}

void names_apply(const Program *program, const NewNames *names)
{
    Ox__Function *function = program->own;
    for (size_t b = 0; b < program->blocks.n; b++)
        rename_in_graph((Scope){program->blocks.at[b], names}, program->blocks.at[b]->own);
    if (!function)
        return;
    const Ox__Graph *graph = program->blocks.at[0]->own;
    rename_all((Scope){program->blocks.at[0], names}, function->outputs, function->n_outputs);
    function->n_nodes = graph->n_nodes;
    function->n_others = graph->n_others;
}
