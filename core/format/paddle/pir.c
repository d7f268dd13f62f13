/* PIR: the program of Paddle 3, in JSON.
 *
 * The file knows a value only by a number that counts through the whole program, so one more op
 * would change every later name. Here a parameter or an input has its own name, and any other
 * result is named for its op: conv2d_3.out_0 is the first result of the fourth conv2d. */
#include "core/base/text.h"
#include "core/format/paddle/codec.h"
#include "core/format/paddle/pir_attr.h"
#include "core/format/paddle/proto.h"

#include <inttypes.h>

/* The items of a parameter op's "A". */
enum { P_DISTRIBUTED, P_IS_PARAMETER, P_NEED_CLIP, P_NAME };

/* A program's `own`. */
typedef struct {
    Json *root;
    bool indented;
    int64_t last_id;
} Document;

/* A variable's `own`. */
typedef struct {
    Json *value; /* with the id and the type */
    Json *op;    /* NULL for a block's argument */
    Json *ops;   /* the array that holds the op */
    int64_t id;
} Definition;

typedef struct {
    Arena *arena, *scratch;
    Program *program;
    Map var_with_id, count_of_type;
    Columns feeds, fetches;
} Loader;

static bool recognizes(Str head)
{
    Str text = text_trim(head);
    return str_starts(text, "{") && (memmem(text.at, text.n, "\"base_code\"", 11) ||
                                     memmem(text.at, text.n, "\"region_0\"", 10));
}

static Json *attr_named(Json *op, const char *list, const char *name)
{
    Json *attrs = json_get(op, list);
    for (size_t i = 0; i < json_count(attrs); i++)
        if (str_is(json_str(json_get(json_at(attrs, i), "N")), name))
            return json_get(json_at(attrs, i), "AT");
    return NULL;
}

static bool is_op(Json *op, const char *tag)
{
    return str_is(json_str(json_get(op, "#")), tag);
}

static bool is_input(Json *op)
{
    return is_op(op, "1.data") || is_op(op, "1.feed");
}

static Str op_type(Arena *arena, Json *op)
{
    static const char *const dialects[] = {"builtin.", "", "cf.", "custom_op.", "pd_dist."};
    Str tag = json_str(json_get(op, "#"));
    if (str_is(tag, "p"))
        return str("builtin.parameter");
    if (tag.n < 2 || tag.at[1] != '.' || tag.at[0] < '0' ||
        (size_t)(tag.at[0] - '0') >= COUNT(dialects))
        return tag;
    return str(arena_printf(arena, "%s%.*s", dialects[tag.at[0] - '0'], STR_ARG(str_from(tag, 2))));
}

static const char *type_name(Arena *arena, Str tag)
{
    static const char *const names[][2] = {
        {"0.t_dtensor", "dense_tensor"},
        {"0.t_vec", "vector"},
        {"1.t_sparse_coo_tensor", "sparse_coo"},
        {"1.t_sparse_csr_tensor", "sparse_csr"},
    };
    for (size_t i = 0; i < COUNT(names); i++)
        if (str_is(tag, names[i][0]))
            return names[i][1];
    Buf name = {.arena = arena};
    text_escape(&name, tag.n > 4 && str_starts(str_from(tag, 1), ".t_") ? str_from(tag, 4) : tag);
    return buf_text(&name);
}

static Var *add_var(Arena *arena, Block *block, Str name, Definition *definition, bool persistable)
{
    Json *type = json_get(definition->value, "TT"), *data = json_get(type, "D"),
         *dims = json_at(data, 1);
    Var *var = block_add_var(arena, block, arena_str(arena, name),
                             type_name(arena, json_str(json_get(type, "#"))), persistable);
    DType dtype = paddle_type_tagged(json_str(json_get(json_at(data, 0), "#")))->dtype;
    var->own = definition;
    if (dtype && json_object_is_type(dims, json_type_array)) {
        int64_t *dim = NEW_ARRAY(arena, int64_t, json_count(dims));
        for (size_t i = 0; i < json_count(dims); i++)
            dim[i] = json_object_get_int64(json_at(dims, i));
        var_set_layout(var, dtype, (Shape){dim, json_count(dims)}, true);
    }
    return var;
}

static Var *define(Loader *l, Block *block, Str name, Definition definition, bool persistable)
{
    Definition *kept = arena_copy(l->scratch, &definition, sizeof definition);
    Document *document = l->program->own;
    kept->id = json_object_get_int64(json_get(kept->value, kept->op ? "%" : "#"));
    document->last_id = MAX(document->last_id, MIN(kept->id, INT32_MAX));
    Var *var = add_var(l->arena, block, name, kept, persistable);
    *map_slot(l->scratch, &l->var_with_id, (Str){(char *)&kept->id, sizeof kept->id}) = var;
    return var;
}

static Field *add_slot(Arena *arena, Fields *slots, const Var *var)
{
    Value names = value_list(arena, VALUE_NAMES, VALUE_STRING, var ? 1 : 0);
    if (var)
        names.list.at[0] = value_str(VALUE_STRING, var->name);
    return fields_add(arena, slots, str(arena_printf(arena, "%zu", slots->n)), names);
}

static void add_attrs(Loader *l, Op *op, Json *list, bool may_write)
{
    for (size_t i = 0; i < json_count(list); i++) {
        Json *attr = json_get(json_at(list, i), "AT");
        bool writable;
        Value value = pir_attr_get(l->arena, attr, &writable);
        codec_add_attr(l->arena, op, json_str(json_get(json_at(list, i), "N")), value,
                       writable && may_write, attr)
            ->choices = pir_attr_choices(attr);
    }
}

static void add_parameter(Loader *l, Op *op, Json *json, Json *ops)
{
    static const char *const flags[] = {"is_distributed", "is_parameter",  "need_clip",
                                        "persistable",    "stop_gradient", "trainable"};
    Json *attrs = json_get(json, "A"), *result_attrs = json_get(json, "OA");
    bool persistable = !result_attrs || json_object_get_int(json_at(result_attrs, 0));
    Var *var = define(l, op->block, json_str(json_at(attrs, P_NAME)),
                      (Definition){json_get(json, "O"), json, ops, 0}, persistable);
    var->born = op->index + 1;
    var->stored = !persistable ? STORED_NEVER : op->block->index ? STORED_SOMETIMES : STORED_ALWAYS;
    var->kind = json_object_get_int(json_at(attrs, P_IS_PARAMETER)) ? "parameter" : NULL;
    op->declares = true;
    add_slot(l->arena, &op->outputs, var);
    fields_add(l->arena, &op->attrs, str("parameter_name"), value_str(VALUE_STRING, var->name));
    for (size_t i = 0; i < COUNT(flags); i++) {
        Json *flag = i < P_NAME ? json_at(attrs, i) : json_at(result_attrs, i - P_NAME);
        if (flag)
            fields_add(l->arena, &op->attrs, str(flags[i]),
                       value_int(VALUE_BOOL, json_object_get_int(flag) != 0));
    }
    add_attrs(l, op, json_get(json, "DA"), false);
    add_attrs(l, op, json_get(json, "QA"), false);
}

static int add_results(Loader *l, Op *op, Json *json, Json *ops, Err *err)
{
    Str type = op->type.value.text, given = json_str(json_get(attr_named(json, "A", "name"), "D"));
    size_t **count = (size_t **)map_slot(l->scratch, &l->count_of_type, type);
    if (!*count)
        *count = NEW(l->scratch, size_t);
    size_t ordinal = (**count)++;
    Json *results = json_get(json, "O"),
         *persistables = json_get(attr_named(json, "OA", "persistable"), "D");
    for (size_t i = 0; i < json_count(results); i++) {
        bool input = is_input(json) && i == 0,
             persistable = json_object_get_boolean(json_get(json_at(persistables, i), "D"));
        Str name =
            input ? given : str(arena_printf(l->scratch, "%s_%zu.out_%zu", type.at, ordinal, i));
        Var *var = define(l, op->block, name, (Definition){json_at(results, i), json, ops, 0},
                          persistable);
        var->born = op->index + 1;
        add_slot(l->arena, &op->outputs, var);
        if (input && persistable) {
            var->stored = STORED_SOMETIMES;
            var->kind = "optimizer";
            op->declares = true;
        } else if (input && op->block->index == 0) {
            TRY(columns_set(l->arena, &l->feeds, (int64_t)l->feeds.n, var->name, err));
        }
    }
    if (is_op(json, "1.fetch"))
        op->fetched = arena_str(l->arena, given);
    if (!op->fetched.at || op->block->index)
        return 0;
    return columns_set(l->arena, &l->fetches,
                       json_object_get_int64(json_get(attr_named(json, "A", "col"), "D")),
                       op->fetched, err);
}

static int add_regions(Loader *l, Op *owner, Json *regions, Err *err);

static int add_op(Loader *l, Block *block, Json *json, Json *ops, Err *err)
{
    if (!json_str(json_get(json, "#")).n)
        return DAMAGED(err, "op %zu of block %zu has no type", block->ops.n, block->index);
    Op *op = block_add_op(l->arena, block, op_type(l->scratch, json));
    Json *operands = json_get(json, "I");
    op->own = json;
    if (is_op(json, "p")) {
        if (json_count(json_get(json, "A")) <= P_NAME)
            return DAMAGED(err, "a parameter in block %zu has no name", block->index);
        add_parameter(l, op, json, ops);
        return 0;
    }
    for (size_t i = 0; i < json_count(operands); i++) {
        int64_t id = json_object_get_int64(json_get(json_at(operands, i), "%"));
        Field *slot = add_slot(l->arena, &op->inputs,
                               id ? map_get(&l->var_with_id, (Str){(char *)&id, sizeof id}) : NULL);
        slot->own = json_at(operands, i);
        slot->writable = json_object_is_type(slot->own, json_type_object);
    }
    /* An input's attributes repeat its variable's, and follow when that is edited. */
    add_attrs(l, op, json_get(json, "A"), !is_input(json));
    add_attrs(l, op, json_get(json, "OA"), false);
    TRY(add_results(l, op, json, ops, err));
    return add_regions(l, op, json_get(json, "regions"), err);
}

static int add_block(Loader *l, Op *owner, Json *json, Err *err)
{
    Block *block =
        program_add_block(l->arena, l->program, owner ? (int64_t)owner->block->index : -1);
    Json *args = json_get(json, "args"), *ops = json_get(json, "ops");
    if (!json_object_is_type(ops, json_type_array))
        return DAMAGED(err, "block %zu has no ops", block->index);
    if (owner)
        PUSH(l->arena, &owner->blocks, block);
    for (size_t i = 0; i < json_count(args); i++)
        define(l, block, str(arena_printf(l->scratch, "block_%zu.arg_%zu", block->index, i)),
               (Definition){.value = json_at(args, i)}, false);
    for (size_t i = 0; i < json_count(ops); i++)
        TRY(add_op(l, block, json_at(ops, i), ops, err));
    return 0;
}

/* The parser's limit on nesting bounds this recursion. */
static int add_regions(Loader *l, Op *owner, Json *regions, Err *err)
{
    for (size_t r = 0; r < json_count(regions); r++) {
        Json *blocks = json_get(json_at(regions, r), "blocks");
        for (size_t b = 0; b < json_count(blocks); b++)
            TRY(add_block(l, owner, json_at(blocks, b), err));
    }
    return 0;
}

static Json *top_block(Json *root)
{
    return json_at(json_get(json_at(json_get(json_get(root, "program"), "regions"), 0), "blocks"),
                   0);
}

static int load(Arena *arena, Arena *scratch, Str bytes, Program *program, Err *err)
{
    Loader l = {.arena = arena, .scratch = scratch, .program = program};
    Document *document = program->own = NEW(scratch, Document);
    Buf compact = {.arena = scratch};
    TRY(json_parse(scratch, bytes, &document->root, err));
    Json *base = json_get(document->root, "base_code");
    if (!str_is(json_str(json_get(base, "magic")), "pir") || !top_block(document->root))
        return DAMAGED(err, "it is JSON, but not a PIR program");
    bytes = text_trim(bytes);
    document->indented = memchr(bytes.at, '\n', bytes.n);
    program->single_inputs = true;
    TRY(add_block(&l, NULL, top_block(document->root), err));
    json_print(&compact, document->root, false);
    codec_add_facts(arena, program, json_object_get_int64(json_get(base, "version")),
                    buf_view(&compact), (StrVec){0}, l.feeds, l.fetches);
    program_finish(arena, program);
    return 0;
}

/* Paddle 3.3 writes a NaN so, and then cannot read it. */
static int verify(Str bytes, Err *err)
{
    static const char *const spellings[] = {"\"VD\":\"NaN\"", "\"VD\": \"NaN\""};
    for (size_t i = 0; i < COUNT(spellings); i++)
        if (memmem(bytes.at, bytes.n, spellings[i], strlen(spellings[i])))
            return DAMAGED(err, "an attribute is spelled \"NaN\", and Paddle reads only \"NAN\"");
    return json_check_strict(text_trim(bytes), err);
}

static void declare(Arena *arena, Program *program, Str name, DType dtype, Shape shape)
{
    Document *document = program->own;
    Buf text = {.arena = arena};
    bool trainable =
        json_object_get_boolean(json_get(json_get(document->root, "base_code"), "trainable"));
    buf_puts(&text, "{\"#\":\"p\",\"A\":[0,1,1,");
    json_quote(&text, name);
    buf_printf(&text,
               "],\"DA\":[],\"O\":{\"%%\":%" PRId64
               ",\"TT\":{\"#\":\"0.t_dtensor\",\"D\":[{\"#\":\"%s\"},[",
               ++document->last_id, paddle_type(dtype)->tag);
    shape_print(&text, shape);
    buf_printf(&text, "],\"NCHW\",[],0]}},%s\"QA\":[]}", trainable ? "\"OA\":[1,0,1]," : "");
    Json *op = json_made(json_tokener_parse(text.at)),
         *ops = json_get(top_block(document->root), "ops");
    /* It goes first: each op moves one place along. */
    json_push(ops, NULL);
    for (size_t i = json_count(ops) - 1; i > 0; i--)
        json_object_array_put_idx(ops, i, json_object_get(json_at(ops, i - 1)));
    json_object_array_put_idx(ops, 0, op);
    Definition definition = {json_get(op, "O"), op, ops, document->last_id};
    add_var(arena, program->blocks.at[0], name, arena_copy(arena, &definition, sizeof definition),
            true);
}

static void set_data(Json *attr, Json *data)
{
    if (json_object_is_type(attr, json_type_object))
        json_set(attr, "D", data);
    else
        json_object_put(data);
}

static void set(Arena *arena, const Field *field, const Value *value)
{
    if (field->role == ROLE_ATTR) {
        pir_attr_set(field->own, value);
        return;
    }
    if (field->role == ROLE_INPUT) {
        const Var *var =
            value->list.n ? block_find_var(field->op->block, value->list.at[0].text, NULL) : NULL;
        json_set(field->own, "%", json_int(var ? ((Definition *)var->own)->id : 0));
        return;
    }
    const Definition *definition = field->var->own;
    Json *data = json_get(json_get(definition->value, "TT"), "D"),
         *input = is_input(definition->op) ? definition->op : NULL;
    if (field->role == ROLE_SHAPE) {
        json_object_array_put_idx(data, 1, pir_ints(value->shape));
        set_data(attr_named(input, "A", "shape"), pir_ints(value->shape));
    } else {
        json_object_array_put_idx(data, 0,
                                  pir_tagged(paddle_type((DType)value->integer)->tag, NULL));
        set_data(attr_named(input, "A", "dtype"),
                 json_string(str(dtype_name((DType)value->integer))));
    }
}

static void undeclare(Program *program, Var *var)
{
    const Definition *definition = var->own;
    for (size_t i = json_count(definition->ops); i--;)
        if (json_at(definition->ops, i) == definition->op)
            json_object_array_del_idx(definition->ops, i, 1);
    var->own = NULL;
}

static void rename_vars(Arena *arena, Program *program, const Map *new_names)
{
    for (size_t b = 0; b < program->blocks.n; b++) {
        const Block *block = program->blocks.at[b];
        for (size_t i = 0; i < block->vars.n; i++) {
            const Var *var = block->vars.at[i];
            const Str *name = var->own && var->stored ? map_get(new_names, var->name) : NULL;
            if (!name)
                continue;
            Json *op = ((Definition *)var->own)->op;
            if (is_op(op, "p"))
                json_object_array_put_idx(json_get(op, "A"), P_NAME, json_string(*name));
            else
                set_data(attr_named(op, "A", "name"), json_string(*name));
        }
    }
}

static Str save(Arena *arena, const Program *program)
{
    const Document *document = program->own;
    Buf text = {.arena = arena};
    json_print(&text, document->root, document->indented);
    return buf_view(&text);
}

const ProgramCodec pir_codec = {recognizes, load,      verify,      declare,
                                set,        undeclare, rename_vars, save};
