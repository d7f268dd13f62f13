/* The paths and the listing of a program, as text. program.h declares the functions. */
#include "core/base/text.h"
#include "core/model/program.h"

#include <stdio.h>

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
