#include "core/model/program.h"

#include "core/base/text.h"

#include <stdio.h>
#include <stdlib.h>

Block *program_add_block(Arena *arena, Program *program, int64_t parent)
{
    Block *block = NEW(arena, Block);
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
        .name = name,
        .type = {.name = str("type"), .value = value_str(VALUE_TEXT, str(type))},
        .dtype = {.name = str("dtype"), .role = ROLE_DTYPE, .var = var},
        .shape = {.name = str("shape"), .role = ROLE_SHAPE, .var = var},
        .persistable = {.name = str("persistable"), .value = value_int(VALUE_BOOL, persistable)},
        .block = block,
    };
    PUSH(arena, &block->vars, var);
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
    PUSH(arena, &block->ops, op);
    return op;
}

Field *fields_add(Arena *arena, Fields *fields, Str name, Value value)
{
    PUSH(arena, fields, (Field){.name = name, .value = value});
    return &fields->at[fields->n - 1];
}

const Field *fields_get(const Fields *fields, const char *name)
{
    for (size_t i = 0; i < fields->n; i++)
        if (str_is(fields->at[i].name, name))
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
            for (size_t k = 0; k < op->blocks.n; k++)
                if (op->blocks.at[k]->index > b && !op->blocks.at[k]->owner)
                    op->blocks.at[k]->owner = op;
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
            buf_str(out, op->type.value.text);
            buf_byte(out, '(');
            list_slots(out, &op->inputs);
            buf_puts(out, op->outputs.n ? ") -> (" : "");
            list_slots(out, &op->outputs);
            buf_byte(out, ')');
            list_attrs(out, &op->attrs, NULL);
            list_attrs(out, &op->extras, NULL);
            buf_byte(out, '\n');
        }
    }
}
