#include "core/format/onnx/rules.h"

#include "core/format/onnx/data.h"
#include "core/format/onnx/graphs.h"

/* Declarations follow their tensor by themselves, so only an edited declaration can disagree. A
 * variable that has no declaration in the file can be given only its tensor's own shape. */
static int check_layout(const Proposal *proposal, const Item *item, Err *err)
{
    const Var *var = item->var;
    Layout layout = proposed_layout(proposal, item).layout;
    const Value *shape = proposed_value(proposal, &var->shape),
                *dtype = proposed_value(proposal, &var->dtype);
    bool declared = ((OnnxVar *)var->own)->declarations.n;
    if ((value_eq(shape, &var->shape.value) ||
         (declared ? shape_fits : shape_eq)(layout_shape(&layout), shape->shape)) &&
        (value_eq(dtype, &var->dtype.value) || dtype->integer == layout.dtype))
        return 0;
    return REFUSE(err,
                  "the tensor '%.*s' is %s, and its declaration would be %s; change the tensor, "
                  "and the declaration follows",
                  STR_ARG(item->key), layout_text(layout.dtype, layout_shape(&layout)).at,
                  layout_text((DType)dtype->integer, shape->shape).at);
}

/* Of the standard ops, only Loop may go without its first input. */
static int check_input(const Proposal *proposal, const Field *field, const Value *names, Err *err)
{
    if (names->list.n > 1)
        return REFUSE(err, "each input of an op takes one variable here, but %zu names are given",
                      names->list.n);
    if (!names->list.n)
        return str_is(field->name, "0") && !str_is(field->op->type.value.text, "Loop")
                   ? REFUSE(err, "an op cannot go without its first input")
                   : 0;
    Str name = names->list.at[0].text;
    if (block_find_var(field->op->block, name, field->op) ||
        (proposal_adds(proposal, name) && field_program(field) == proposal->model->programs.at[0]))
        return 0;
    return REFUSE(err,
                  "'%.*s' is neither an input, a stored tensor nor the result of an earlier op "
                  "that this op can see",
                  STR_ARG(name));
}

static int check_field(const Proposal *proposal, const Field *field, Err *err)
{
    const Value *value = proposed_value(proposal, field);
    if (value_eq(&field->value, value) || field->role == ROLE_ATTR || field->role == ROLE_ENDS)
        return 0;
    if (field->role == ROLE_INPUT)
        return check_input(proposal, field, value, err);
    if (field->role == ROLE_DTYPE && !onnx_type((DType)value->integer))
        return REFUSE(err, "ONNX has no %s", dtype_name((DType)value->integer));
    if (field->role == ROLE_SHAPE && field->var->dtype.writable &&
        !proposed_value(proposal, &field->var->dtype)->type)
        return FAIL(err, ENODATA, "it waits for the value's dtype to be written too");
    const Item *item = field->var->item;
    return item && item->kind == ITEM_TENSOR ? check_layout(proposal, item, err) : 0;
}

static int check_end(const Var *var, bool is_feed, Err *err)
{
    return var->born == SIZE_MAX
               ? REFUSE(err, "'%.*s' is only declared, and nothing makes it", STR_ARG(var->name))
               : 0;
}

Str onnx_block_key(Arena *arena, size_t index)
{
    return str(arena_printf(arena, "block_%zu", index));
}

/* The key of an attribute's tensor starts with the name of its op's first output. */
static bool follow_item(Arena *arena, const Surgery *surgeries, const Item *item, Str *key)
{
    if (!item->own || item_is_about(item))
        return true;
    if (item->kind == ITEM_FOLDER && !(item->flags & ITEM_PARTS)) {
        const Block *block = item->own;
        const Surgery *s = &surgeries[block->program->index];
        size_t index = 0;
        for (size_t b = 0; b < block->index; b++)
            index += !s->block_goes[b];
        *key = onnx_block_key(arena, index);
        return !s->block_goes[block->index];
    }
    const Op *op = item->own;
    const Surgery *s = &surgeries[op->block->program->index];
    const Var *result = op_first_result(op);
    Buf renamed = {.arena = arena};
    if (result) {
        buf_str(&renamed, result_name_after(s, op, result));
        buf_str(&renamed, str_from(item->key, result->name.n));
        *key = buf_view(&renamed);
    }
    return !op_goes(s, op);
}

/* A graph may have an initializer that nothing uses, so an addition needs no check. */
const ProgramRules onnx_rules = {check_layout, check_field, NULL, check_end, follow_item};
