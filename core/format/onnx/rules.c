#include "core/format/onnx/rules.h"

#include "core/format/onnx/data.h"
#include "core/format/onnx/graphs.h"

/* Declarations follow their tensor by themselves, so only one that is edited can disagree. One that
 * the file does not have can say nothing but the tensor's own shape. */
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
        return REFUSE(err, "an input of this program is one variable");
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
    if (value_eq(&field->value, value) || field->role == ROLE_ATTR)
        return 0;
    if (field->role == ROLE_INPUT)
        return check_input(proposal, field, value, err);
    if (field->role == ROLE_DTYPE && !onnx_type((DType)value->integer))
        return REFUSE(err, "ONNX has no %s", dtype_name((DType)value->integer));
    for (const Item *item = proposal->model->root; item && field->var->stored;
         item = item_after(item, proposal->model->root))
        if (item->var == field->var && item->kind == ITEM_TENSOR)
            return check_layout(proposal, item, err);
    return 0;
}

static bool names_var(const Block *block, const Value *names, const Var *var)
{
    EACH (const Value, name, names->list)
        if (str_eq(name->text, var->name) && block_find_var(block, name->text, NULL) == var)
            return true;
    return false;
}

/* A subgraph uses the names around it without listing them, so every block is searched. */
static int check_removal(const Proposal *proposal, const Item *item, Err *err)
{
    const Var *var = item->var;
    const Program *program = var->block->program;
    if (((OnnxVar *)var->own)->annotated)
        return REFUSE(
            err, "it is removed, but the graph names it as another tensor's scale or zero point");
    for (size_t b = var->block->index; b < program->blocks.n; b++) {
        const Block *block = program->blocks.at[b];
        if (names_var(block, &fields_get(&block->extras, "fetches")->value, var))
            return REFUSE(err, "it is removed, but it is an output of block %zu", b);
        for (size_t i = 0; i < block->ops.n; i++)
            EACH (const Field, slot, block->ops.at[i]->inputs)
                if (names_var(block, proposed_value(proposal, slot), var))
                    return REFUSE(err, "it is removed, but op %zu of block %zu still uses it", i,
                                  b);
    }
    return 0;
}

/* A graph may have an initializer that nothing uses, so an addition needs no check. */
const ProgramRules onnx_rules = {check_layout, check_field, NULL, check_removal};
