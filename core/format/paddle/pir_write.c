#include "core/format/paddle/pir_write.h"

#include <inttypes.h>

static bool is_trainable(const Program *program)
{
    const Document *document = program->own;
    return json_is_true(json_get(json_get(document->root, "base_code"), "trainable"));
}

/* The text is made in this file, so it always parses. */
static Json *parsed(Arena *arena, const char *text)
{
    Json *json;
    json_parse(arena, str(text), &json, &(Err){0});
    return json;
}

void pir_declare(Arena *arena, Program *program, Str name, DType dtype, Shape shape)
{
    Document *document = program->own;
    Buf text = {.arena = arena};
    buf_puts(&text, "{\"#\":\"p\",\"A\":[0,1,1,");
    json_quote(&text, name);
    buf_printf(&text,
               "],\"DA\":[],\"O\":{\"%%\":%" PRId64
               ",\"TT\":{\"#\":\"0.t_dtensor\",\"D\":[{\"#\":\"%s\"},[",
               ++document->last_id, paddle_type(dtype)->tag);
    shape_print(&text, shape);
    buf_printf(&text, "],\"NCHW\",[],0]}},%s\"QA\":[]}",
               is_trainable(program) ? "\"OA\":[1,0,1]," : "");
    Json *op = parsed(arena, text.at), *ops = json_get(pir_top_block(document->root), "ops");
    /* The new op goes first, so the others move one place along. */
    json_push(arena, ops, NULL);
    for (size_t i = json_count(ops) - 1; i > 0; i--)
        json_put(ops, i, json_at(ops, i - 1));
    json_put(ops, 0, op);
    Definition definition = {json_get(op, "O"), op, document->last_id, false};
    pir_add_var(arena, program->blocks.at[0], name,
                arena_copy(arena, &definition, sizeof definition), true);
}

void pir_set(Arena *arena, const Field *field, const Value *value)
{
    if (field->role == ROLE_ATTR) {
        pir_attr_set(arena, field->own, value);
        return;
    }
    if (field->role == ROLE_INPUT) {
        const Var *var =
            value->list.n ? block_find_var(field->op->block, value->list.at[0].text, NULL) : NULL;
        json_set(arena, field->own, "%", json_int(arena, var ? ((Definition *)var->own)->id : 0));
        if (op_first_result(field->op))
            ((Definition *)op_first_result(field->op)->own)->retyped = true;
        return;
    }
    Definition *definition = field->var->own;
    definition->retyped = true;
    Json *data = json_get(json_get(definition->value, "TT"), "D"),
         *input = pir_is_input(definition->op) ? definition->op : NULL;
    if (field->role == ROLE_SHAPE) {
        json_put(data, 1, pir_ints(arena, value->shape));
        json_set(arena, pir_attr_named(input, "A", "shape"), "D", pir_ints(arena, value->shape));
    } else {
        json_put(data, 0, pir_tagged(arena, paddle_type((DType)value->integer)->tag));
        json_set(arena, pir_attr_named(input, "A", "dtype"), "D",
                 json_string(arena, str(dtype_name((DType)value->integer))));
    }
}

typedef struct {
    Arena *arena;
    Program *program;
    const Surgery *s;
    Map var_with_id;
} Writer;

static Definition *definition_of(const Writer *w, const Var *var)
{
    return w->program->vars.at[var->number]->own;
}

/* Gives the operand as the edits have left it, which the op's slots do not tell. */
static const Var *operand_of(const Writer *w, Json *op, size_t nth)
{
    int64_t id = json_int64(json_get(json_at(json_get(op, "I"), nth), "%"));
    return map_get(&w->var_with_id, (Str){(char *)&id, sizeof id});
}

static Json *copy_of_type(const Writer *w, const Definition *definition)
{
    return json_copy(w->arena, json_get(definition->value, "TT"));
}

static void set_element(const Writer *w, const Definition *vector, size_t nth,
                        const Definition *element)
{
    Json *type = json_get(vector->value, "TT"), *elements = json_get(type, "D");
    if (pir_is_op(type, "0.t_vec") && nth < json_count(elements))
        json_put(elements, nth, copy_of_type(w, element));
}

/* Paddle refuses a vector whose type is not made of its elements' types. */
static void mend_vectors(const Writer *w, Json *op, const Var *result)
{
    const Definition *made = result->own;
    const Var *vector = operand_of(w, op, 0);
    for (size_t i = 0; pir_is_op(op, "0.combine") && i < json_count(json_get(op, "I")); i++) {
        const Var *element = operand_of(w, op, i);
        if (element && (made->retyped || ((Definition *)element->own)->retyped))
            set_element(w, made, i, element->own);
    }
    if (!vector || !made->retyped)
        return;
    if (pir_is_op(op, "0.slice"))
        set_element(w, vector->own, json_uint64(json_get(pir_attr_named(op, "A", "index"), "D")),
                    made);
    for (size_t i = 0; pir_is_op(op, "0.split") && i < json_count(json_get(op, "O")); i++)
        if (json_at(json_get(op, "O"), i) == made->value)
            set_element(w, vector->own, i, made);
}

static void keep_name(const Writer *w, Json *value, Str name, Str usual)
{
    if (str_eq(name, usual))
        json_remove(value, NAME_KEY);
    else
        json_set(w->arena, value, NAME_KEY, json_string(w->arena, name));
}

/* An output takes the new name of its value, unless that is an input or a parameter that is known
 * by another name than the output. */
static void rename_fetch(const Writer *w, const Op *op, const Var *result)
{
    const Var *value = operand_of(w, op->own, 0);
    const Definition *from = value ? value->own : NULL;
    bool follows =
        value && (str_eq(value->name, op->fetched) || !(value->stored || pir_is_input(from->op)));
    const Var *named = w->s->new_names[result->number].at ? result : follows ? value : NULL;
    if (named && !str_eq(var_name_after(w->s, named), named->name))
        json_set(w->arena, pir_attr_named(op->own, "A", "name"), "D",
                 json_string(w->arena, var_name_after(w->s, named)));
}

static void name_result(const Writer *w, const Op *op, const Var *var, size_t ordinal, size_t nth)
{
    const Definition *definition = var->own;
    Str name = result_name_after(w->s, op, var);
    bool renamed = !str_eq(name, var->name);
    if (op->role == OP_FETCHES)
        rename_fetch(w, op, var);
    if (pir_is_op(op->own, "p")) {
        if (renamed)
            json_put(json_get(op->own, "A"), P_NAME, json_string(w->arena, name));
    } else if (pir_is_input(op->own) && nth == 0) {
        if (renamed)
            json_set(w->arena, pir_attr_named(op->own, "A", "name"), "D",
                     json_string(w->arena, name));
    } else if (op->role != OP_FETCHES || renamed) {
        keep_name(w, definition->value, name, pir_result_name(w->arena, op, ordinal, nth));
    }
}

/* The variables are in the order in which the ops make them. */
static void name_values(const Writer *w)
{
    const size_t *indexes = block_indexes_after(w->arena, w->s);
    Map ordinals = {0};
    size_t *ordinal_of = NEW_ARRAY(w->arena, size_t, w->program->ops.n);
    for (size_t i = 0; i < w->program->ops.n; i++)
        if (!w->s->op_goes[i])
            ordinal_of[i] = pir_count_op(w->arena, &ordinals, w->program->ops.at[i]);
    for (size_t i = 0, nth = 0; i < w->s->program->vars.n; i++) {
        const Var *var = w->program->vars.at[i], *before = i ? w->program->vars.at[i - 1] : NULL;
        const Op *op = var->born ? var->block->ops.at[var->born - 1] : NULL;
        nth = before && before->block == var->block && before->born == var->born ? nth + 1 : 0;
        if (op ? op_goes(w->s, op) : w->s->block_goes[var->block->index])
            continue;
        if (op) {
            mend_vectors(w, op->own, var);
            name_result(w, op, var, ordinal_of[op->number], nth);
        } else {
            keep_name(w, ((Definition *)var->own)->value, var_name_after(w->s, var),
                      pir_argument_name(w->arena, indexes[var->block->index], nth));
        }
    }
}

#define ATTR(tag, data, name) "{\"AT\":{\"#\":\"" tag "\",\"D\":" data "},\"N\":\"" name "\"}"
#define FLAG(value, name) ATTR("0.a_array", "[{\"#\":\"0.a_bool\",\"D\":" value "}]", name)

/* Makes an op of its text, and gives its one result an id and the type of another value. */
static Json *new_op(const Writer *w, const char *text, Str name, int64_t id, const Definition *like)
{
    Json *op = parsed(w->arena, text), *result = json_at(json_get(op, "O"), 0);
    json_set(w->arena, pir_attr_named(op, "A", "name"), "D", json_string(w->arena, name));
    json_set(w->arena, result, "%", json_int(w->arena, id));
    json_set(w->arena, result, "TT", copy_of_type(w, like));
    if (!is_trainable(w->program))
        json_remove(op, "OA");
    return op;
}

/* The new op takes over the value's id, and so all its users. */
static Json *new_feed(const Writer *w, const Var *var)
{
    static const char text[] = "{\"#\":\"1.data\",\"A\":[" ATTR("0.a_str", "0", "name") "," ATTR(
        "1.a_intarray", "0",
        "shape") "," ATTR("1.a_dtype", "0",
                          "dtype") "," ATTR("1.a_place", "[0,0,\"\"]",
                                            "place") "],\"I\":[],\"O\":[{}],\"OA\":"
                                                     "[" FLAG("false", "stop_gradient") "]}";
    const Definition *old = definition_of(w, var);
    Json *op = new_op(w, text, var_name_after(w->s, var), old->id, old),
         *data = json_get(json_get(old->value, "TT"), "D");
    DType dtype = paddle_type_tagged(json_str(json_get(json_at(data, 0), "#")))->dtype;
    json_set(w->arena, pir_attr_named(op, "A", "shape"), "D", json_at(data, 1));
    json_set(w->arena, pir_attr_named(op, "A", "dtype"), "D",
             json_string(w->arena, str(dtype_name(dtype))));
    json_set(w->arena, old->value, "%",
             json_int(w->arena, ++((Document *)w->program->own)->last_id));
    return op;
}

static Json *new_fetch(const Writer *w, const Var *var)
{
    static const char text[] = "{\"#\":\"1.fetch\",\"A\":[" ATTR("0.a_str", "0", "name") "," ATTR(
        "0.a_i32", "0",
        "col") "],\"I\":[{}],\"O\":[{}],\"OA\":[" FLAG("true",
                                                       "persistable") "," FLAG("false",
                                                                               "stop_gradient") "]"
                                                                                                "}";
    const Definition *value = definition_of(w, var);
    Json *op =
        new_op(w, text, var_name_after(w->s, var), ++((Document *)w->program->own)->last_id, value);
    json_set(w->arena, json_at(json_get(op, "I"), 0), "%", json_int(w->arena, value->id));
    return op;
}

static void add_ends(const Writer *w, Json *ops, const Ends *ends)
{
    for (size_t i = 0; ends->changed && i < ends->n; i++) {
        const End *end = &ends->at[i];
        Json *op = end->op ? w->program->ops.at[end->op->number]->own
                           : (ends == &w->s->feeds ? new_feed : new_fetch)(w, end->var);
        json_set(w->arena, pir_attr_named(op, "A", "col"), "D", json_int(w->arena, (int64_t)i));
        json_push(w->arena, ops, op);
    }
}

/* The parameters that were declared since the load come first in the array. The inputs go after the
 * parameters, and the outputs last. */
static void list_ops(const Writer *w, const Block *block)
{
    Json *old = json_get(block->own, "ops"), *ops = json_new(w->arena, JSON_ARRAY);
    size_t added = json_count(old) - block->ops.n, i = 0;
    json_set(w->arena, block->own, "ops", ops);
    for (; i < json_count(old) && (i < added || block->ops.at[i - added]->role == OP_DECLARES); i++)
        if (i < added || op_keeps_place(w->s, block->ops.at[i - added]))
            json_push(w->arena, ops, json_at(old, i));
    if (!block->index)
        add_ends(w, ops, &w->s->feeds);
    for (; i < json_count(old); i++)
        if (op_keeps_place(w->s, block->ops.at[i - added]))
            json_push(w->arena, ops, json_at(old, i));
    if (!block->index)
        add_ends(w, ops, &w->s->fetches);
}

/* The predictor refuses an output that has the name of an input. */
static void name_outputs_apart(const Writer *w)
{
    Json *ops = json_get(w->program->blocks.at[0]->own, "ops");
    Map inputs = {0};
    for (size_t i = 0; i < json_count(ops); i++) {
        Json *op = json_at(ops, i), *attr = pir_attr_named(op, "A", "name");
        Str name = json_str(json_get(attr, "D"));
        if (pir_is_input(op))
            *map_slot(w->arena, &inputs, name) = op;
        else if (pir_is_op(op, "1.fetch") && map_get(&inputs, name))
            json_set(w->arena, attr, "D",
                     json_string(w->arena, str(arena_printf(w->arena, "%s.out", name.at))));
    }
}

void pir_operate(Arena *arena, Program *program, const Surgery *surgery)
{
    Writer w = {.arena = arena, .program = program, .s = surgery};
    for (size_t i = 0; i < program->vars.n; i++) {
        Definition *definition = program->vars.at[i]->own;
        *map_slot(arena, &w.var_with_id, (Str){(char *)&definition->id, sizeof definition->id}) =
            program->vars.at[i];
    }
    name_values(&w);
    for (size_t b = 0; b < program->blocks.n; b++)
        list_ops(&w, program->blocks.at[b]);
    if (surgery_changes(surgery))
        name_outputs_apart(&w);
}
