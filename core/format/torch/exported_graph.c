#include "core/format/torch/exported_graph.h"

#include "core/model/symbols.h"

DType exported_dtype(Json *number)
{
    static const DType by_number[] = {
        DT_NONE,     DT_UINT8,    DT_INT8,          DT_INT16,     DT_INT32,     DT_INT64,
        DT_FLOAT16,  DT_FLOAT32,  DT_FLOAT64,       DT_COMPLEX32, DT_COMPLEX64, DT_COMPLEX128,
        DT_BOOL,     DT_BFLOAT16, [28] = DT_UINT16, DT_E4M3FN,    DT_E5M2,      DT_E4M3FNUZ,
        DT_E5M2FNUZ, DT_E8M0FNU,  DT_UINT32,        DT_UINT64,
    };
    uint64_t code = json_uint64(number);
    return code < COUNT(by_number) ? by_number[code] : DT_NONE;
}

typedef VEC(Value) Names;

static Value names_value(Names names)
{
    return (Value){.type = VALUE_NAMES, .element = VALUE_STRING, .list = {names.at, names.n}};
}

/* An argument is an object of one member, whose key tells its kind. Values are named by "name" or
 * "as_name", at any depth below that. */
static void gather_names(Arena *arena, Json *json, Names *out)
{
    Json *name = json_get(json, "name") ? json_get(json, "name") : json_get(json, "as_name");
    if (json_get(json, "graph"))
        return;
    if (json_str(name).n)
        PUSH(arena, out, value_str(VALUE_STRING, arena_str(arena, json_str(name))));
    for (size_t i = 0; i < json_count(json); i++)
        gather_names(arena, json_at(json, i), out);
    EACH_MEMBER (member, json)
        gather_names(arena, member->value, out);
}

static Value attribute(Arena *arena, Json *argument)
{
    Buf text = {.arena = arena};
    EACH_MEMBER (member, argument) {
        Json *json = member->value;
        if (str_is(json_str(member->key), "as_none"))
            return (Value){.type = VALUE_NULL};
        if (str_is(json_str(member->key), "as_scalar_type"))
            return value_int(VALUE_DTYPE, exported_dtype(json));
        if (json_type(json) == JSON_STRING)
            return value_str(VALUE_STRING, arena_str(arena, json_str(json)));
        json_print(&text, json, false);
    }
    return value_str(VALUE_TEXT, buf_view(&text));
}

/* A size that varies is an expression of SymPy's, most often "Symbol('s0', ...)". */
static Value shape_of(Arena *arena, Json *sizes)
{
    Value value = value_shape(symbols_new(arena, json_count(sizes)));
    value.form = FORM_SYMBOLIC;
    for (size_t i = 0; i < value.shape.rank; i++) {
        Str name = json_str(json_get(json_get(json_at(sizes, i), "as_expr"), "expr_str"));
        if (str_starts(name, "Symbol('")) {
            name = str_from(name, strlen("Symbol('"));
            name.n = strcspn(name.at, "'");
        }
        symbols_set(value.shape, i, json_int64(json_get(json_at(sizes, i), "as_int")),
                    (Symbol){name.n ? DIMENSION_NAMED : DIMENSION_NUMBER, arena_str(arena, name)});
    }
    return value;
}

/* Gives each name in `json` a variable in the block, and returns them all. */
static Names define(Arena *arena, Block *block, Json *json, const Map *stored)
{
    Names names = {0};
    gather_names(arena, json, &names);
    EACH (const Value, name, names) {
        Json *meta = map_get(block->own, name->text);
        bool persistable = stored && map_get(stored, name->text);
        Var *var = block_add_var(arena, block, name->text, meta ? "tensor" : "other", persistable);
        var->born = block->ops.n;
        var->stored = persistable ? STORED_ALWAYS : STORED_NEVER;
        if (meta) {
            var->dtype.value = value_int(VALUE_DTYPE, exported_dtype(json_get(meta, "dtype")));
            var->shape.value = shape_of(arena, json_get(meta, "sizes"));
        }
    }
    return names;
}

static void add_block(Arena *arena, Block *block, Json *graph, const Map *stored);

static void add_argument(Arena *arena, Op *op, Str name, Json *argument)
{
    Json *graph = json_get(json_get(argument, "as_graph"), "graph");
    const JsonMember *member = json_members(argument, false);
    Names names = {0};
    gather_names(arena, argument, &names);
    if (graph) {
        Block *inner = program_add_block(arena, op->block->program, (int64_t)op->block->index);
        PUSH(arena, &op->blocks, inner);
        fields_add(arena, &op->attrs, name, value_int(VALUE_INT64, (int64_t)inner->index));
        add_block(arena, inner, graph, NULL);
        return;
    }
    if (names.n)
        fields_add(arena, &op->inputs, name, names_value(names));
    /* A list that mixes values with None or numbers is both an input and an attribute. */
    if (!names.n || names.n < (member ? json_count(member->value) : 0))
        fields_add(arena, &op->attrs, name, attribute(arena, argument));
}

/* An argument that is given by its position may have no name. */
static void add_node(Arena *arena, Block *block, Json *node)
{
    Str target = json_str(json_get(node, "target"));
    Json *inputs = json_get(node, "inputs"), *outputs = json_get(node, "outputs");
    Op *op =
        block_add_op(arena, block,
                     str_from(target, str_starts(target, "torch.ops.") ? strlen("torch.ops.") : 0));
    for (size_t i = 0; i < json_count(inputs); i++) {
        Str name = json_str(json_get(json_at(inputs, i), "name"));
        add_argument(arena, op,
                     name.n ? arena_str(arena, name) : str(arena_printf(arena, "%zu", i)),
                     json_get(json_at(inputs, i), "arg"));
    }
    for (size_t i = 0; i < json_count(outputs); i++)
        fields_add(arena, &op->outputs, str(arena_printf(arena, "%zu", i)),
                   names_value(define(arena, block, json_at(outputs, i), NULL)));
}

/* `stored` has the names of the inputs that the archive's own tensors give. */
static void add_block(Arena *arena, Block *block, Json *graph, const Map *stored)
{
    Names feeds = {0}, fetches = {0};
    Map values = json_index(arena, json_get(graph, "tensor_values"));
    block->own = &values;
    Names inputs = define(arena, block, json_get(graph, "inputs"), stored);
    EACH (const Value, input, inputs)
        if (!stored || !map_get(stored, input->text))
            PUSH(arena, &feeds, *input);
    gather_names(arena, json_get(graph, "outputs"), &fetches);
    fields_add(arena, &block->extras, str("feeds"), names_value(feeds));
    fields_add(arena, &block->extras, str("fetches"), names_value(fetches));
    for (size_t i = 0; i < json_count(json_get(graph, "nodes")); i++)
        add_node(arena, block, json_at(json_get(graph, "nodes"), i));
    block->own = NULL;
}

static void add_detail(Arena *arena, Program *program, const char *name, Json *json)
{
    Buf text = {.arena = arena};
    json_print(&text, json, false);
    fields_add(arena, &program->details, str(name), value_str(VALUE_TEXT, buf_view(&text)));
}

Program *exported_program(Arena *arena, Json *json)
{
    Json *module = json_get(json, "graph_module"),
         *specs = json_get(json_get(module, "signature"), "input_specs");
    Program *program = NEW(arena, Program);
    Block *block = program_add_block(arena, program, -1);
    Map stored = {0};
    for (size_t i = 0; i < json_count(specs); i++) {
        EACH_MEMBER (spec, json_at(specs, i)) {
            Str name = json_str(json_get(json_get(spec->value, "arg"), "name"));
            if (name.n)
                *map_slot(arena, &stored, name) = program;
        }
    }
    add_block(arena, block, json_get(module, "graph"), &stored);
    fields_add(
        arena, &program->facts, str("version"),
        value_int(VALUE_INT64, json_int64(json_get(json_get(json, "schema_version"), "major"))));
    EACH (const Field, ends, block->extras)
        PUSH(arena, &program->facts, *ends);
    add_detail(arena, program, "inputs.json", specs);
    add_detail(arena, program, "outputs.json",
               json_get(json_get(module, "signature"), "output_specs"));
    add_detail(arena, program, "calls.json", json_get(module, "module_call_graph"));
    add_detail(arena, program, "ranges.json", json_get(json, "range_constraints"));
    program_finish(arena, program);
    return program;
}
