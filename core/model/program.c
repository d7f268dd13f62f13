#include "core/model/program.h"

#include "core/base/text.h"

#include <stdlib.h>

Block *program_add_block(Arena *arena, Program *program, int64_t parent)
{
    Block *block = NEW(arena, Block);
    block->identity = ++program->last_identity;
    block->program = program;
    block->index = program->blocks.n;
    block->parent = (Field){.name = str("parent"), .value = value_int(VALUE_INT64, parent)};
    PUSH(arena, &program->blocks, block);
    return block;
}

Var *block_add_var(Arena *arena, Block *block, Str name, const char *type, bool persistable)
{
    Var *var = NEW(arena, Var);
    *var = (Var){
        .identity = ++block->program->last_identity,
        .number = block->program->vars.n,
        .name = name,
        .type = {.name = str("type"), .value = value_str(VALUE_TEXT, str(type))},
        .dtype = {.name = str("dtype"), .role = ROLE_DTYPE, .var = var},
        .shape = {.name = str("shape"), .role = ROLE_SHAPE, .var = var},
        .persistable = {.name = str("persistable"), .value = value_int(VALUE_BOOL, persistable)},
        .block = block,
    };
    PUSH(arena, &block->vars, var);
    PUSH(arena, &block->program->vars, var);
    *map_slot(arena, &block->var_named, name) = var;
    return var;
}

void var_set_layout(Var *var, DType dtype, Shape shape, bool writable)
{
    var->dtype.value = value_int(VALUE_DTYPE, dtype);
    var->shape.value = value_shape(shape);
    var->dtype.writable = var->shape.writable = writable;
}

Op *block_add_op(Arena *arena, Block *block, Str type)
{
    Op *op = NEW(arena, Op);
    Buf shown = {.arena = arena};
    text_escape(&shown, type);
    op->type = (Field){.name = str("type"), .value = value_str(VALUE_TEXT, buf_view(&shown))};
    op->identity = ++block->program->last_identity;
    op->block = block;
    op->index = block->ops.n;
    op->number = block->program->ops.n;
    PUSH(arena, &block->ops, op);
    PUSH(arena, &block->program->ops, op);
    return op;
}

Field *fields_add(Arena *arena, Fields *fields, Str name, Value value)
{
    PUSH(arena, fields, (Field){.name = name, .value = value});
    return &fields->at[fields->n - 1];
}

void program_add_ends(Arena *arena, Program *program, const char *name, Value names)
{
    Field *field = fields_add(arena, &program->facts, str(name), names);
    field->writable = true;
    field->role = ROLE_ENDS;
    field->program = program;
    program->has_ends = true;
}

const Field *fields_find(const Fields *fields, Str name)
{
    for (size_t i = 0; i < fields->n; i++)
        if (str_eq(fields->at[i].name, name))
            return &fields->at[i];
    return NULL;
}

bool fields_name(const Fields *slots, Str name)
{
    for (size_t i = 0; i < slots->n; i++)
        for (size_t k = 0; k < slots->at[i].value.list.n; k++)
            if (str_eq(slots->at[i].value.list.at[k].text, name))
                return true;
    return false;
}

static int by_name(const void *a, const void *b)
{
    return str_cmp(((const Field *)a)->name, ((const Field *)b)->name);
}

/* Slots that are numbers keep their order: "2" before "10". */
static int by_slot(const void *a, const void *b)
{
    Str x = ((const Field *)a)->name, y = ((const Field *)b)->name;
    bool numbers = x.n && y.n && x.at[0] <= '9' && y.at[0] <= '9';
    return numbers && x.n != y.n ? (x.n > y.n) - (x.n < y.n) : str_cmp(x, y);
}

static void number_if_writable(Arena *arena, Program *program, Field *field)
{
    if (field->writable) {
        field->id = (uint32_t)program->fields.n;
        PUSH(arena, &program->fields, field);
    }
}

/* Frameworks write slots and attributes in hash order, so they are sorted here. */
static void finish_fields(Arena *arena, Op *op, Fields *fields, FieldRole role)
{
    if (fields->n)
        qsort(fields->at, fields->n, sizeof(Field), role == ROLE_ATTR ? by_name : by_slot);
    for (size_t i = 0; i < fields->n; i++) {
        fields->at[i].role = role;
        fields->at[i].op = op;
        number_if_writable(arena, op->block->program, &fields->at[i]);
    }
}

void program_finish(Arena *arena, Program *program)
{
    EACH (Field, fact, program->facts)
        number_if_writable(arena, program, fact);
    for (size_t b = 0; b < program->blocks.n; b++) {
        Block *block = program->blocks.at[b];
        for (size_t i = 0; i < block->vars.n; i++) {
            number_if_writable(arena, program, &block->vars.at[i]->dtype);
            number_if_writable(arena, program, &block->vars.at[i]->shape);
        }
        for (size_t i = 0; i < block->ops.n; i++) {
            Op *op = block->ops.at[i];
            finish_fields(arena, op, &op->inputs, ROLE_INPUT);
            finish_fields(arena, op, &op->outputs, ROLE_OTHER);
            finish_fields(arena, op, &op->attrs, ROLE_ATTR);
            for (size_t k = 0; k < op->blocks.n; k++) {
                Block *inner = op->blocks.at[k];
                inner->is_shared |= inner->index <= b || inner->owner;
                if (inner->index > b && !inner->owner) {
                    inner->owner = op;
                    inner->place_in_owner = k;
                }
            }
        }
    }
}

Var *block_find_var(const Block *block, Str name, const Op *user)
{
    for (;;) {
        Var *var = map_get(&block->var_named, name);
        if (var && (!user || user->block != block || var->born <= user->index))
            return var;
        int64_t parent = block->parent.value.integer;
        if (parent < 0 || (size_t)parent >= block->index)
            return NULL;
        user = user ? block->owner : NULL;
        block = block->program->blocks.at[parent];
    }
}

bool op_owns(const Op *op, size_t nth)
{
    return op->blocks.at[nth]->owner == op && op->blocks.at[nth]->place_in_owner == nth;
}

Var *op_first_result(const Op *op)
{
    const Value *names = op->outputs.n ? &op->outputs.at[0].value : NULL;
    return names && names->list.n ? block_find_var(op->block, names->list.at[0].text, NULL) : NULL;
}
