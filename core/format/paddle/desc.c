#include "core/format/paddle/desc.h"

#include "core/base/text.h"

#include <inttypes.h>

enum { KIND_READER = 15, KIND_RAW = 17, EARLY_KIND_SHIFT = 6, FIRST_WITH_FLOAT8 = 3000000 };

static const char *const kind_names[] = {
    [7] = "dense_tensor",
    [8] = "selected_rows",
    [9] = "feed_minibatch",
    [10] = "fetch_list",
    [11] = "step_scopes",
    [12] = "lod_rank_table",
    [13] = "dense_tensor_array",
    [14] = "place_list",
    [15] = "reader",
    [16] = "channel",
    [17] = "raw",
    [18] = "tuple",
    [25] = "string",
    [26] = "strings",
    [27] = "vocab",
    [28] = "feed_list",
    [30] = "sparse_coo",
    [31] = "sparse_csr",
};

typedef struct {
    Arena *arena, *scratch;
    Program *program;
    Columns feeds, fetches;
    bool marks_parameters;
} Loader;

/* A program starts with its first block: a length, then an index of 0 and a parent. */
bool desc_recognizes(Str head)
{
    size_t i = 1;
    while (i < MIN(head.n, (size_t)6) && (head.at[i] & 0x80))
        i++;
    return head.n >= i + 4 && head.at[0] == '\x0a' &&
           memcmp(head.at + i + 1, "\x08\x00\x10", 3) == 0;
}

Pd__Tensor *desc_tensor_of(const Pd__VarType *type)
{
    const Pd__Nested *nested = type->dense ? type->dense : type->array;
    return nested                ? nested->tensor
           : type->selected_rows ? type->selected_rows
           : type->sparse_coo    ? type->sparse_coo
                                 : type->sparse_csr;
}

Pd__Var *desc_new_var(Arena *arena, Str name, int kind, bool persistable)
{
    Pd__Var *var = proto_new(arena, &pd__var__descriptor);
    var->type = proto_new(arena, &pd__var_type__descriptor);
    var->has_name = var->has_persistable = var->type->has_kind = true;
    var->name = proto_bytes(name);
    var->persistable = persistable;
    var->type->kind = kind;
    return var;
}

static Declaration *unpack_var(Arena *scratch, Str bytes)
{
    Declaration *d = NEW(scratch, Declaration);
    d->var = proto_unpack(scratch, &pd__var__descriptor, bytes);
    if (!d->var && (d->early = proto_unpack(scratch, &pd__early_var__descriptor, bytes))) {
        d->var = desc_new_var(scratch, proto_str(d->early->name),
                              (d->early->kind & 0xff) + EARLY_KIND_SHIFT, d->early->persistable);
        d->var->type->dense = d->early->dense;
        d->var->type->selected_rows = d->early->selected_rows;
        d->var->type->array = d->early->array;
    }
    return d->var && d->var->type ? d : NULL;
}

Var *desc_add_var(Arena *arena, Block *block, Declaration *d)
{
    int kind = d->var->type->kind;
    bool named = kind >= 0 && (size_t)kind < COUNT(kind_names) && kind_names[kind];
    Var *var = block_add_var(arena, block, arena_str(arena, proto_str(d->var->name)),
                             named ? kind_names[kind] : arena_printf(arena, "%d", kind),
                             d->var->persistable);
    const Pd__Tensor *tensor = desc_tensor_of(d->var->type);
    var->own = d;
    if (tensor) {
        DType dtype = paddle_type_coded(tensor->dtype)->dtype;
        var_set_layout(var, dtype, shape_copy(arena, (Shape){tensor->dims, tensor->n_dims}),
                       dtype != DT_NONE);
    }
    /* Python saves the persistable variables of every block, and the C++ predictor expects those of
     * the first block. */
    if (d->var->persistable && kind != KIND_FEED && kind != KIND_FETCH && kind != KIND_READER &&
        kind != KIND_RAW)
        var->stored = block->index == 0 ? STORED_ALWAYS : STORED_SOMETIMES;
    return var;
}

static void add_slots(Arena *arena, Fields *fields, Pd__Slot **slots, size_t n, bool writable)
{
    RESERVE(arena, fields, n);
    for (size_t i = 0; i < n; i++) {
        Value names = value_list(arena, VALUE_NAMES, VALUE_STRING, slots[i]->n_vars);
        for (size_t k = 0; k < names.list.n; k++)
            names.list.at[k] =
                value_str(VALUE_STRING, arena_str(arena, proto_str(slots[i]->vars[k])));
        Field *field =
            fields_add(arena, fields, arena_str(arena, proto_str(slots[i]->name)), names);
        field->writable = writable;
        field->own = slots[i];
    }
}

static int add_blocks(Loader *l, Op *op, const Pd__Attr *attr, Err *err)
{
    size_t n = attr->type == ATTR_BLOCK ? 1 : attr->type == ATTR_BLOCKS ? attr->n_blocks : 0;
    for (size_t i = 0; i < n; i++) {
        int32_t index = attr->type == ATTR_BLOCK ? attr->block : attr->blocks[i];
        if (index < 0 || (size_t)index >= l->program->blocks.n)
            return DAMAGED(err, "an op runs block %d, which the program does not have", index);
        PUSH(l->arena, &op->blocks, l->program->blocks.at[index]);
    }
    return 0;
}

/* Unless its condition is one value, a conditional block runs if its inputs are not empty. */
static void mark_inputs_used_as_lists(Op *op)
{
    const Field *scalar = fields_get(&op->attrs, "is_scalar_condition");
    bool branches =
        str_starts(op->type.value.text, "conditional_block") && scalar && scalar->value.integer;
    EACH (Field, slot, op->inputs)
        if (op->blocks.n &&
            (branches ? str_is(slot->name, "Input")
                      : str_is(op->type.value.text, "while") && str_is(slot->name, "X")))
            slot->use = USE_LISTS;
}

static int add_op(Loader *l, Block *block, Pd__Op *desc, Err *err)
{
    Op *op = block_add_op(l->arena, block, proto_str(desc->type));
    op->own = desc;
    add_slots(l->arena, &op->inputs, desc->inputs, desc->n_inputs, true);
    add_slots(l->arena, &op->outputs, desc->outputs, desc->n_outputs, false);
    RESERVE(l->arena, &op->attrs, desc->n_attrs);
    for (size_t i = 0; i < desc->n_attrs; i++) {
        bool writable;
        Value value = desc_attr_get(l->arena, desc->attrs[i], &writable);
        Field *attr = codec_add_attr(l->arena, op, proto_str(desc->attrs[i]->name), value, writable,
                                     desc->attrs[i]);
        attr->choices = desc_attr_choices(desc->attrs[i]);
        if (desc->attrs[i]->type == ATTR_VAR || desc->attrs[i]->type == ATTR_VARS)
            attr->use = USE_READS;
        TRY(add_blocks(l, op, desc->attrs[i], err));
    }
    mark_inputs_used_as_lists(op);
    bool feed = str_is(op->type.value.text, "feed"), fetch = str_is(op->type.value.text, "fetch");
    const Field *slot = feed ? fields_get(&op->outputs, "Out") : fields_get(&op->inputs, "X");
    const Field *column = fields_get(&op->attrs, "col");
    if (fetch && slot && slot->value.list.n)
        op->fetched = slot->value.list.at[0].text;
    if (block->index || !(feed || fetch) || !slot || !slot->value.list.n || !column ||
        column->value.type != VALUE_INT32)
        return 0;
    op->role = feed ? OP_FEEDS : OP_FETCHES;
    op->column = (size_t)column->value.integer;
    return columns_set(l->arena, feed ? &l->feeds : &l->fetches, column->value.integer,
                       slot->value.list.at[0].text, err);
}

static int fill_block(Loader *l, Block *block, const Pd__Block *desc, Err *err)
{
    for (size_t i = 0; i < desc->n_vars; i++) {
        Declaration *d = unpack_var(l->scratch, proto_str(desc->vars[i]));
        if (!d)
            return DAMAGED(err, "variable %zu of block %zu cannot be read", i, block->index);
        desc_add_var(l->arena, block, d);
        l->marks_parameters |= d->var->is_parameter;
    }
    for (size_t i = 0; i < desc->n_ops; i++)
        TRY(add_op(l, block, desc->ops[i], err));
    return 0;
}

/* Tells the kinds apart as Paddle does. An export for inference clears `is_parameter`, and then the
 * kinds cannot be told. */
static void set_kinds(const Program *program)
{
    for (size_t b = 0; b < program->blocks.n; b++) {
        for (size_t i = 0; i < program->blocks.at[b]->vars.n; i++) {
            Var *var = program->blocks.at[b]->vars.at[i];
            const Pd__Var *desc = ((Declaration *)var->own)->var;
            var->kind = desc->is_parameter      ? "parameter"
                        : desc->need_check_feed ? NULL
                                                : "optimizer";
        }
    }
}

Str desc_save(Arena *arena, const Program *program)
{
    for (size_t b = 0; b < program->blocks.n; b++) {
        const Block *block = program->blocks.at[b];
        Pd__Block *out = block->own;
        out->vars = NEW_ARRAY(arena, ProtobufCBinaryData, block->vars.n);
        out->n_vars = 0;
        for (size_t i = 0; i < block->vars.n; i++) {
            const Declaration *d = block->vars.at[i]->own;
            if (d)
                out->vars[out->n_vars++] =
                    proto_bytes(proto_pack(arena, d->early ? (void *)d->early : d->var));
        }
    }
    return proto_pack(arena, program->own);
}

static StrVec list_op_versions(Arena *arena, const Pd__OpVersions *versions)
{
    StrVec lines = {0};
    for (size_t i = 0; versions && i < versions->n_entries; i++) {
        const Pd__OpVersion *entry = versions->entries[i];
        Buf line = {.arena = arena};
        text_escape(&line, proto_str(entry->op));
        buf_printf(&line, "\t%" PRId64, entry->version ? entry->version->number : 0);
        PUSH(arena, &lines, buf_view(&line));
    }
    return lines;
}

int desc_load(Arena *arena, Arena *scratch, Str bytes, Program *program, Err *err)
{
    Loader l = {.arena = arena, .scratch = scratch, .program = program};
    Pd__Program *desc = program->own = proto_unpack(scratch, &pd__program__descriptor, bytes);
    if (!desc)
        return DAMAGED(
            err,
            "it ends at byte %zu without being a whole ProgramDesc, so it is cut short or damaged",
            bytes.n);
    program->naming = NAMES_BY_PROGRAM;
    for (size_t b = 0; b < desc->n_blocks; b++)
        program_add_block(arena, program, desc->blocks[b]->parent)->own = desc->blocks[b];
    for (size_t b = 0; b < desc->n_blocks; b++)
        TRY(fill_block(&l, program->blocks.at[b], desc->blocks[b], err));
    if (l.marks_parameters)
        set_kinds(program);
    const Pd__Version *version = desc->version ? desc->version : desc->early_version;
    program->lacks_float8 = !version || version->number < FIRST_WITH_FLOAT8;
    codec_add_facts(arena, program, version ? version->number : 0, desc_save(scratch, program),
                    list_op_versions(scratch, desc->op_versions), l.feeds, l.fetches);
    program_finish(arena, program);
    return 0;
}
