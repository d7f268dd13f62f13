#include "core/format/paddle/rules.h"

#include "core/base/text.h"
#include "core/format/paddle/proto.h"

bool paddle_names_other_variable(const Model *model, Str key)
{
    for (size_t p = 0; p < model->programs.n; p++) {
        for (size_t b = 0; b < model->programs.at[p]->blocks.n; b++) {
            const Var *var = map_get(&model->programs.at[p]->blocks.at[b]->var_named, key);
            if (var && !var->stored)
                return true;
        }
    }
    return false;
}

Str paddle_original_name(Str name)
{
    Str stem = name;
    while (stem.n && char_in(stem.at[stem.n - 1], "0123456789"))
        stem.n--;
    bool copied = stem.n < name.n && str_ends(stem, "_deepcopy_");
    return copied ? (Str){name.at, stem.n - strlen("_deepcopy_")} : name;
}

int paddle_check_dtype(const Program *program, DType dtype, Err *err)
{
    if (program->lacks_float8 && (dtype == DT_E4M3FN || dtype == DT_E5M2))
        return REFUSE(err, "this program was written by a release of Paddle that has no %s",
                      dtype_name(dtype));
    return 0;
}

/* Only what changes must agree: a record that already contradicts its program wins. */
static int check_layout(const Proposal *proposal, const Item *item, Err *err)
{
    ProposedLayout proposed = proposed_layout(proposal, item);
    const Layout *layout = &proposed.layout;
    for (const Var *var = item->var; var; var = var->next_declaration) {
        const Value *shape = proposed_value(proposal, &var->shape),
                    *dtype = proposed_value(proposal, &var->dtype);
        if (shape->type != VALUE_SHAPE)
            continue;
        if (item->tensor->dtype != layout->dtype)
            TRY(paddle_check_dtype(var->block->program, layout->dtype, err));
        bool reshaped =
            shape != &var->shape.value || !shape_eq(item->tensor->shape, layout_shape(layout));
        bool retyped =
            dtype != &var->dtype.value || (item->tensor->dtype != layout->dtype && !proposed.cast);
        if ((reshaped && !shape_fits(layout_shape(layout), shape->shape)) ||
            (retyped && dtype->integer != layout->dtype))
            return REFUSE(err,
                          "the tensor '%.*s' is %s, and its declaration in block %zu is %s; change "
                          "both, so that they agree",
                          STR_ARG(item->key), layout_text(layout->dtype, layout_shape(layout)).at,
                          var->block->index, layout_text((DType)dtype->integer, shape->shape).at);
    }
    return 0;
}

static const Item *item_named(const Model *model, Str key)
{
    EACH_CHILD (item, model->root)
        if (str_eq(item->key, key))
            return item;
    return NULL;
}

/* Whether an op that runs before `user`, in the blocks of `around`, writes the variable. */
static bool is_made_within(const Var *var, const Op *user, const Op *around)
{
    for (; user != around; user = user->block->owner)
        for (size_t i = 0; i < user->index; i++)
            if (fields_name(&user->block->ops.at[i]->outputs, var->name))
                return true;
    return false;
}

/* Whether a variable has its value by the time that an op runs. For a variable of an outer block,
 * that time is when the op that runs the inner block has begun. A variable that no op of its block
 * makes is given to the block from outside. */
static bool is_made_before(const Var *var, const Op *user)
{
    const Block *block = var->block;
    const Field *feeds = fields_get(&block->program->facts, "feeds");
    const Op *around = user;
    while (around && around->block != block)
        around = around->block->owner;
    if (!around || var->persistable.value.integer)
        return true;
    for (size_t i = 0; i < block->ops.n; i++)
        if (fields_name(&block->ops.at[i]->outputs, var->name))
            return i < around->index || (i == around->index && is_made_within(var, user, around));
    return around != user || block->index || !feeds || !feeds->value.list.n;
}

static int check_input(const Proposal *proposal, const Field *field, const Value *names, Err *err)
{
    if (field_program(field)->single_inputs && names->list.n > 1)
        return REFUSE(err, "each input of an op takes one variable here, but %zu names are given",
                      names->list.n);
    for (size_t i = 0; i < names->list.n; i++) {
        Str name = names->list.at[i].text;
        const Var *var = block_find_var(field->op->block, name, field->op);
        if (!var && !proposal_adds(proposal, name))
            return REFUSE(err, "'%.*s' is neither a variable that this op can see nor a new tensor",
                          STR_ARG(name));
        if (var && !fields_name(&field->op->inputs, name) && !is_made_before(var, field->op))
            return REFUSE(err, "'%.*s' is neither fed nor stored, and no earlier op makes it",
                          STR_ARG(name));
    }
    return 0;
}

static int check_choice(const Proposal *proposal, const Field *field, const Value *value, Err *err)
{
    Buf text = {.arena = proposal->arena};
    Str choices = str(field->choices);
    for (size_t i = 0; value->type == VALUE_LIST && i < value->list.n; i++)
        TRY(check_choice(proposal, field, &value->list.at[i], err));
    if (value->type == VALUE_LIST)
        return 0;
    value_print(&text, value);
    buf_cut(&text, text.n - 1);
    for (Str choice; (choice = text_token(&choices, " ")).n;)
        if (str_eq(choice, buf_view(&text)))
            return 0;
    return REFUSE(err, "Paddle has no '%.*s' for this attribute, which takes one of: %s",
                  STR_ARG(buf_view(&text)), field->choices);
}

static int check_field(const Proposal *proposal, const Field *field, Err *err)
{
    const Value *value = proposed_value(proposal, field);
    if (value_eq(&field->value, value) || field->role == ROLE_ENDS)
        return 0;
    if (field->role == ROLE_ATTR)
        return field->choices ? check_choice(proposal, field, value, err) : 0;
    if (field->role == ROLE_INPUT)
        return check_input(proposal, field, value, err);
    if (field->role == ROLE_DTYPE)
        TRY(paddle_check_dtype(field_program(field), (DType)value->integer, err));
    TRY(field->role == ROLE_SHAPE
            ? paddle_holds((DType)field->var->dtype.value.integer, value->shape, err)
            : paddle_holds((DType)value->integer, (Shape){0}, err));
    const Item *item = field->var->item;
    return item && item->kind == ITEM_TENSOR ? check_layout(proposal, item, err) : 0;
}

static bool slots_name(const Proposal *proposal, const Fields *slots, Str name)
{
    for (size_t i = 0; i < slots->n; i++) {
        const Value *names = proposed_value(proposal, &slots->at[i]);
        for (size_t k = 0; k < names->list.n; k++)
            if (str_eq(names->list.at[k].text, name))
                return true;
    }
    return false;
}

static const Op *first_user(const Proposal *proposal, Str name)
{
    const Model *model = proposal->model;
    for (size_t p = 0; p < model->programs.n; p++) {
        for (size_t b = 0; b < model->programs.at[p]->blocks.n; b++) {
            const Block *block = model->programs.at[p]->blocks.at[b];
            for (size_t i = 0; i < block->ops.n; i++) {
                const Op *op = block->ops.at[i];
                if (op->role != OP_DECLARES && !proposed_removal(proposal, op) &&
                    (slots_name(proposal, &op->inputs, name) ||
                     slots_name(proposal, &op->outputs, name)))
                    return op;
            }
        }
    }
    return NULL;
}

/* A new variable is declared only once an op uses it. */
static int check_addition(const Proposal *proposal, Str key, Err *err)
{
    if (item_named(proposal->model, key))
        return REFUSE(err,
                      "the program has a variable of this name until its renaming is committed");
    if (!first_user(proposal, key))
        return REFUSE(err, "the program does not declare it; name it in an op's inputs to add it");
    return 0;
}

/* The predictor copies a plain tensor in and out, and nothing else. */
static int check_end(const Var *var, bool is_feed, Err *err)
{
    if (!str_is(var->type.value.text, "dense_tensor") || !var->dtype.writable)
        return REFUSE(err, "'%.*s' is no plain tensor, so it cannot be an %s", STR_ARG(var->name),
                      is_feed ? "input" : "output");
    return 0;
}

const ProgramRules paddle_rules = {check_layout, check_field, check_addition, check_end, NULL};
