#include "core/format/paddle/pir.h"

#include "core/base/text.h"

typedef struct {
    Arena *arena, *scratch;
    Program *program;
    Map var_with_id, count_of_type;
    Columns feeds, fetches;
} Loader;

bool pir_recognizes(Str head)
{
    Str text = text_trim(head);
    return str_starts(text, "{") && (memmem(text.at, text.n, "\"base_code\"", 11) ||
                                     memmem(text.at, text.n, "\"region_0\"", 10));
}

Json *pir_attr_named(Json *op, const char *list, const char *name)
{
    Json *attrs = json_get(op, list);
    for (size_t i = 0; i < json_count(attrs); i++)
        if (str_is(json_str(json_get(json_at(attrs, i), "N")), name))
            return json_get(json_at(attrs, i), "AT");
    return NULL;
}

bool pir_is_op(Json *op, const char *tag)
{
    return str_is(json_str(json_get(op, "#")), tag);
}

bool pir_is_input(Json *op)
{
    return pir_is_op(op, "1.data") || pir_is_op(op, "1.feed");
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
    return str(
        arena_printf(arena, "%s%.*s", dialects[tag.at[0] - '0'], STR_WHOLE(str_from(tag, 2))));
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

Var *pir_add_var(Arena *arena, Block *block, Str name, Definition *definition, bool persistable)
{
    Json *type = json_get(definition->value, "TT"), *data = json_get(type, "D"),
         *dims = json_at(data, 1);
    Var *var = block_add_var(arena, block, arena_str(arena, name),
                             type_name(arena, json_str(json_get(type, "#"))), persistable);
    DType dtype = paddle_type_tagged(json_str(json_get(json_at(data, 0), "#")))->dtype;
    var->own = definition;
    if (dtype && json_type(dims) == JSON_ARRAY) {
        int64_t *dim = NEW_ARRAY(arena, int64_t, json_count(dims));
        for (size_t i = 0; i < json_count(dims); i++)
            dim[i] = json_int64(json_at(dims, i));
        var_set_layout(var, dtype, (Shape){dim, json_count(dims)}, true);
    }
    return var;
}

size_t pir_count_op(Arena *arena, Map *ordinals, const Op *op)
{
    size_t **count = (size_t **)map_slot(arena, ordinals, op->type.value.text);
    if (!*count)
        *count = NEW(arena, size_t);
    return (**count)++;
}

Str pir_result_name(Arena *arena, const Op *op, size_t ordinal, size_t nth)
{
    return str(arena_printf(arena, "%s_%zu.out_%zu", op->type.value.text.at, ordinal, nth));
}

Str pir_argument_name(Arena *arena, size_t block, size_t nth)
{
    return str(arena_printf(arena, "block_%zu.arg_%zu", block, nth));
}

static Str name_or(Json *value, Str usual)
{
    Str kept = json_str(json_get(value, NAME_KEY));
    return kept.n ? kept : usual;
}

static Var *define(Loader *l, Block *block, Str name, Definition definition, bool persistable)
{
    Definition *kept = arena_copy(l->scratch, &definition, sizeof definition);
    Document *document = l->program->own;
    kept->id = json_int64(json_get(kept->value, kept->op ? "%" : "#"));
    document->last_id = MAX(document->last_id, MIN(kept->id, INT32_MAX));
    Var *var = pir_add_var(l->arena, block, name, kept, persistable);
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

static void add_parameter(Loader *l, Op *op, Json *json)
{
    static const char *const flags[] = {"is_distributed", "is_parameter",  "need_clip",
                                        "persistable",    "stop_gradient", "trainable"};
    Json *attrs = json_get(json, "A"), *result_attrs = json_get(json, "OA");
    bool persistable = !result_attrs || json_int64(json_at(result_attrs, 0));
    Var *var = define(l, op->block, json_str(json_at(attrs, P_NAME)),
                      (Definition){.value = json_get(json, "O"), .op = json}, persistable);
    var->born = op->index + 1;
    var->stored = !persistable ? STORED_NEVER : op->block->index ? STORED_SOMETIMES : STORED_ALWAYS;
    var->kind = json_int64(json_at(attrs, P_IS_PARAMETER)) ? "parameter" : NULL;
    op->role = OP_DECLARES;
    RESERVE(l->arena, &op->outputs, 1);
    RESERVE(l->arena, &op->attrs, 1 + COUNT(flags));
    add_slot(l->arena, &op->outputs, var);
    fields_add(l->arena, &op->attrs, str("parameter_name"), value_str(VALUE_STRING, var->name));
    for (size_t i = 0; i < COUNT(flags); i++) {
        Json *flag = i < P_NAME ? json_at(attrs, i) : json_at(result_attrs, i - P_NAME);
        if (flag)
            fields_add(l->arena, &op->attrs, str(flags[i]),
                       value_int(VALUE_BOOL, json_int64(flag) != 0));
    }
    add_attrs(l, op, json_get(json, "DA"), false);
    add_attrs(l, op, json_get(json, "QA"), false);
}

static int add_results(Loader *l, Op *op, Json *json, Err *err)
{
    Str given = json_str(json_get(pir_attr_named(json, "A", "name"), "D"));
    size_t ordinal = pir_count_op(l->scratch, &l->count_of_type, op);
    Json *results = json_get(json, "O"),
         *persistables = json_get(pir_attr_named(json, "OA", "persistable"), "D");
    for (size_t i = 0; i < json_count(results); i++) {
        bool input = pir_is_input(json) && i == 0,
             persistable = json_is_true(json_get(json_at(persistables, i), "D"));
        Str name = input
                       ? given
                       : name_or(json_at(results, i), pir_result_name(l->scratch, op, ordinal, i));
        Var *var = define(l, op->block, name,
                          (Definition){.value = json_at(results, i), .op = json}, persistable);
        var->born = op->index + 1;
        add_slot(l->arena, &op->outputs, var);
        if (input && persistable) {
            var->stored = STORED_SOMETIMES;
            var->kind = "optimizer";
            op->role = OP_DECLARES;
        } else if (input && op->block->index == 0) {
            op->role = OP_FEEDS;
            op->column = l->feeds.n;
            TRY(columns_set(l->arena, &l->feeds, (int64_t)l->feeds.n, var->name, err));
        }
    }
    if (pir_is_op(json, "1.fetch"))
        op->fetched = arena_str(l->arena, given);
    if (!op->fetched.at || op->block->index)
        return 0;
    int64_t column = json_int64(json_get(pir_attr_named(json, "A", "col"), "D"));
    op->role = OP_FETCHES;
    op->column = (size_t)column;
    return columns_set(l->arena, &l->fetches, column, op->fetched, err);
}

static int add_regions(Loader *l, Op *owner, Json *regions, Err *err);

/* An op whose type ends in an underscore works in place. A normalization does so only to the
 * statistics that training keeps. A loop keeps each round's condition where the first one was. */
static UseKind use_of(const Op *op, size_t operand)
{
    Str type = op->type.value.text;
    if (str_is(type, "while") && operand == 0)
        return USE_SPOILS;
    return str_ends(type, "_") && !str_ends(type, "batch_norm_") &&
                   operand == (size_t)str_is(type, "assign_out_")
               ? USE_OVERWRITES
               : USE_BY_ROLE;
}

static int add_op(Loader *l, Block *block, Json *json, Err *err)
{
    if (!json_str(json_get(json, "#")).n)
        return DAMAGED(err, "op %zu of block %zu has no type", block->ops.n, block->index);
    Op *op = block_add_op(l->arena, block, op_type(l->scratch, json));
    Json *operands = json_get(json, "I");
    op->own = json;
    if (pir_is_op(json, "p")) {
        if (json_count(json_get(json, "A")) <= P_NAME)
            return DAMAGED(err, "a parameter in block %zu has no name", block->index);
        add_parameter(l, op, json);
        return 0;
    }
    RESERVE(l->arena, &op->inputs, json_count(operands));
    RESERVE(l->arena, &op->outputs, json_count(json_get(json, "O")));
    RESERVE(l->arena, &op->attrs,
            json_count(json_get(json, "A")) + json_count(json_get(json, "OA")));
    for (size_t i = 0; i < json_count(operands); i++) {
        int64_t id = json_int64(json_get(json_at(operands, i), "%"));
        Field *slot = add_slot(l->arena, &op->inputs,
                               id ? map_get(&l->var_with_id, (Str){(char *)&id, sizeof id}) : NULL);
        slot->own = json_at(operands, i);
        slot->writable = json_type(slot->own) == JSON_OBJECT;
        slot->use = use_of(op, i);
    }
    op->role = pir_is_op(json, "2.yield") ? OP_YIELDS : OP_COMPUTES;
    /* An input's attributes repeat its variable's, and follow when that is edited. */
    add_attrs(l, op, json_get(json, "A"), !pir_is_input(json));
    add_attrs(l, op, json_get(json, "OA"), false);
    TRY(add_results(l, op, json, err));
    return add_regions(l, op, json_get(json, "regions"), err);
}

static int add_block(Loader *l, Op *owner, Json *json, Err *err)
{
    Block *block =
        program_add_block(l->arena, l->program, owner ? (int64_t)owner->block->index : -1);
    Json *args = json_get(json, "args"), *ops = json_get(json, "ops");
    if (json_type(ops) != JSON_ARRAY)
        return DAMAGED(err, "block %zu has no ops", block->index);
    block->own = json;
    if (owner)
        PUSH(l->arena, &owner->blocks, block);
    for (size_t i = 0; i < json_count(args); i++)
        define(l, block, name_or(json_at(args, i), pir_argument_name(l->scratch, block->index, i)),
               (Definition){.value = json_at(args, i)}, false);
    for (size_t i = 0; i < json_count(ops); i++)
        TRY(add_op(l, block, json_at(ops, i), err));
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

Json *pir_top_block(Json *root)
{
    return json_at(json_get(json_at(json_get(json_get(root, "program"), "regions"), 0), "blocks"),
                   0);
}

int pir_load(Arena *arena, Arena *scratch, Str bytes, Program *program, Err *err)
{
    Loader l = {.arena = arena, .scratch = scratch, .program = program};
    Document *document = program->own = NEW(scratch, Document);
    Buf compact = {.arena = arena_child(scratch)};
    TRY(json_parse(scratch, bytes, &document->root, err));
    Json *base = json_get(document->root, "base_code");
    if (!str_is(json_str(json_get(base, "magic")), "pir") || !pir_top_block(document->root))
        return DAMAGED(err, "it is JSON, but not a PIR program");
    bytes = text_trim(bytes);
    document->indented = memchr(bytes.at, '\n', bytes.n);
    program->single_inputs = true;
    TRY(add_block(&l, NULL, pir_top_block(document->root), err));
    buf_reserve(&compact, document->size = bytes.n);
    json_print(&compact, document->root, false);
    codec_add_facts(arena, program, json_int64(json_get(base, "version")), buf_view(&compact),
                    (StrVec){0}, l.feeds, l.fetches);
    arena_free(compact.arena);
    program_finish(arena, program);
    return 0;
}

/* Paddle 3.3 writes a NaN as "NaN", and then cannot read it. */
int pir_verify(Arena *arena, Str bytes, Err *err)
{
    static const char *const spellings[] = {"\"VD\":\"NaN\"", "\"VD\": \"NaN\""};
    for (size_t i = 0; i < COUNT(spellings); i++)
        if (memmem(bytes.at, bytes.n, spellings[i], strlen(spellings[i])))
            return DAMAGED(err, "an attribute is spelled \"NaN\", and Paddle reads only \"NAN\"");
    return json_check_strict(arena, text_trim(bytes), err);
}

Str pir_save(Arena *arena, const Program *program)
{
    const Document *document = program->own;
    Buf text = {.arena = arena};
    buf_reserve(&text, document->size + document->size / 8);
    json_print(&text, document->root, document->indented);
    return buf_view(&text);
}
