#include "core/model/program.h"

#include "core/base/text.h"

#include <stdio.h>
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

static void number(Arena *arena, Program *program, Field *field)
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
        number(arena, op->block->program, &fields->at[i]);
    }
}

void program_finish(Arena *arena, Program *program)
{
    EACH (Field, fact, program->facts)
        number(arena, program, fact);
    for (size_t b = 0; b < program->blocks.n; b++) {
        Block *block = program->blocks.at[b];
        for (size_t i = 0; i < block->vars.n; i++) {
            number(arena, program, &block->vars.at[i]->dtype);
            number(arena, program, &block->vars.at[i]->shape);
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

LayoutText var_layout_text(const Var *var)
{
    LayoutText text;
    Buf shape = {0};
    if (var->shape.value.type)
        value_print_inline(&shape, &var->shape.value);
    snprintf(text.at, sizeof text.at, "%s %.122s", dtype_name((DType)var->dtype.value.integer),
             buf_text(&shape));
    buf_free(&shape);
    return text;
}

void program_path(Buf *out, const Program *program)
{
    buf_puts(out, program->index ? "program/functions/" : "program");
    if (program->index)
        name_encode(out, program->name);
}

void block_path(Buf *out, const Block *block)
{
    program_path(out, block->program);
    buf_printf(out, "/blocks/%zu", block->index);
}

void op_path(Buf *out, const Op *op)
{
    block_path(out, op->block);
    buf_printf(out, "/ops/%04zu.", op->index);
    if (op->type.value.text.n)
        name_encode(out, op->type.value.text);
}

void var_path(Buf *out, const Var *var)
{
    block_path(out, var->block);
    buf_puts(out, "/vars/");
    name_encode(out, var->name);
}

static void list_slots(Buf *out, const Fields *slots)
{
    const char *separator = "";
    for (size_t i = 0; i < slots->n; i++) {
        const Value *names = &slots->at[i].value;
        if (names->list.n == 0)
            continue;
        buf_puts(out, separator);
        separator = ", ";
        text_escape(out, slots->at[i].name);
        for (size_t k = 0; k < names->list.n; k++) {
            buf_byte(out, k ? ' ' : '=');
            text_escape(out, names->list.at[k].text);
        }
    }
}

static void list_attrs(Buf *out, const Fields *attrs, const Field *except)
{
    Buf line = {.arena = out->arena};
    for (size_t i = 0; i < attrs->n; i++) {
        const Field *attr = &attrs->at[i];
        if (attr->incidental || attr == except)
            continue;
        buf_puts(&line, line.n ? ", " : " {");
        buf_str(&line, attr->name);
        buf_byte(&line, '=');
        value_print_inline(&line, &attr->value);
    }
    buf_puts(&line, line.n ? "}" : "");
    text_escape(out, buf_view(&line));
    out->failed |= line.failed;
    buf_free(&line);
}

void op_print_call(Buf *out, const Op *op)
{
    buf_str(out, op->type.value.text);
    buf_byte(out, '(');
    list_slots(out, &op->inputs);
    buf_puts(out, op->outputs.n ? ") -> (" : "");
    list_slots(out, &op->outputs);
    buf_byte(out, ')');
}

void program_listing(Buf *out, const Program *program)
{
    for (size_t b = 0; b < program->blocks.n; b++) {
        const Block *block = program->blocks.at[b];
        const Field *name = fields_get(&block->extras, "name");
        buf_printf(out, "block %zu", b);
        if (name) {
            buf_byte(out, ' ');
            text_escape(out, name->value.text);
        }
        if (block->parent.value.integer >= 0)
            buf_printf(out, " in %lld", (long long)block->parent.value.integer);
        list_attrs(out, &block->extras, name);
        buf_puts(out, ":\n");
        for (size_t i = 0; i < block->ops.n; i++) {
            const Op *op = block->ops.at[i];
            buf_puts(out, "  ");
            op_print_call(out, op);
            list_attrs(out, &op->attrs, NULL);
            list_attrs(out, &op->extras, NULL);
            buf_byte(out, '\n');
        }
    }
}
