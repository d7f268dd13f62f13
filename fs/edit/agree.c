/* Judging changes together, against the programs that declare the tensors. A change that disagrees
 * is held back, which may leave another without its partner, so this goes on until all that is
 * left agrees. */
#include "fs/edit/internal.h"

static const Value *value_of(const Judge *judge, const Field *field)
{
    for (size_t i = 0; i < judge->fields.n; i++)
        if (judge->fields.at[i]->node->field == field && judge->fields.at[i]->verdict == READY)
            return &judge->fields.at[i]->value;
    return &field->value;
}

/* Only what changes must agree: a record that already contradicts its program wins. */
static int check_declarations(const Judge *judge, const Item *item, const Layout *layout, bool cast,
                              Err *err)
{
    for (const Var *var = item->var; var; var = var->twin) {
        const Value *shape = value_of(judge, &var->shape), *dtype = value_of(judge, &var->dtype);
        if (shape->type != VALUE_SHAPE)
            continue;
        bool reshaped =
            shape != &var->shape.value || !shape_eq(item->tensor->shape, layout_shape(layout));
        bool retyped =
            dtype != &var->dtype.value || (item->tensor->dtype != layout->dtype && !cast);
        if ((reshaped && !shape_fits(layout_shape(layout), shape->shape)) ||
            (retyped && dtype->integer != layout->dtype))
            return REFUSE(err,
                          "the tensor '%.*s' is %s, and its declaration in block %zu is %s; change "
                          "the other one too",
                          STR_ARG(item->key), layout_text(layout->dtype, layout_shape(layout)).at,
                          var->block->index, layout_text((DType)dtype->integer, shape->shape).at);
    }
    return 0;
}

typedef struct {
    Judge judge;
    const Item *item;
    const Layout *layout;
    bool cast;
} Question;

static int answer(void *context, Err *err)
{
    Question *q = context;
    for (Pending *p = q->judge.tree->pending; p; p = p->next) {
        if (!p->node->field || p->node->area != AREA_PROGRAM)
            continue;
        p->verdict = judge_file(q->judge.tree, q->judge.arena, p, err);
        PUSH(q->judge.arena, &q->judge.fields, p);
    }
    return check_declarations(&q->judge, q->item, q->layout, q->cast, err);
}

int check_agreement(Tree *tree, const Item *item, const Layout *layout, bool cast, Err *err)
{
    Arena arena = {0};
    if (!item || !item->var || !layout_differs(item->tensor, layout))
        return 0;
    int rc =
        arena_guard(answer, &(Question){{.tree = tree, .arena = &arena}, item, layout, cast}, err);
    arena_free(&arena);
    return rc;
}

/* The layout that a declared tensor has after this commit. */
static int check_item(const Judge *judge, const Item *item, Err *err)
{
    const Link *link = judge->tree->link_of[AREA_PARAMS][item->index];
    const Pending *p = link->node->pending;
    const Tensor *tensor = link->node->tensor;
    Layout layout = layout_of(tensor->dtype, tensor->shape);
    if (p && p->verdict == READY)
        node_layout(link->node, &layout);
    return check_declarations(judge, item, &layout, p && p->verdict == READY && p->cast, err);
}

static const Item *item_declared_by(const Judge *judge, const Var *var)
{
    if (var->stored)
        EACH_CHILD (item, judge->tree->store.model->root)
            if (item->kind == ITEM_TENSOR && item->var && str_eq(item->key, var->name))
                return item;
    return NULL;
}

static bool is_addition(const Link *link)
{
    return link->verdict == READY && !link->home && link->node->area == AREA_PARAMS &&
           !link->node->folder;
}

static bool is_added(const Judge *judge, Str name)
{
    for (const Link *link = judge->tree->changed; link; link = link->next_changed)
        if (is_addition(link) && str_eq(link_key(judge->arena, link), name))
            return true;
    return false;
}

static int check_input(const Judge *judge, const Field *field, const Value *names, Err *err)
{
    if (field_program(field)->single_inputs && names->list.n > 1)
        return REFUSE(err, "an input of this program is one variable");
    for (size_t i = 0; i < names->list.n; i++) {
        Str name = names->list.at[i].text;
        if (!block_find_var(field->op->block, name, field->op) && !is_added(judge, name))
            return REFUSE(err, "'%.*s' is neither a variable that this op can see nor a new tensor",
                          STR_ARG(name));
    }
    return 0;
}

static int check_program_field(const Judge *judge, const Pending *p, Err *err)
{
    const Field *field = p->node->field;
    if (field->role == ROLE_ATTR || value_eq(&field->value, &p->value))
        return 0;
    if (field->role == ROLE_INPUT)
        return check_input(judge, field, &p->value, err);
    Layout layout = field->role == ROLE_SHAPE
                        ? layout_of((DType)field->var->dtype.value.integer, p->value.shape)
                        : layout_of((DType)p->value.integer, (Shape){0});
    TRY(check_layout(judge->tree, NULL, &layout, err));
    const Item *item = item_declared_by(judge, field->var);
    return item ? check_item(judge, item, err) : 0;
}

static bool lists(const Value *names, Str name)
{
    for (size_t i = 0; i < names->list.n; i++)
        if (str_eq(names->list.at[i].text, name))
            return true;
    return false;
}

static bool slots_list(const Judge *judge, const Fields *slots, Str name)
{
    for (size_t i = 0; i < slots->n; i++)
        if (lists(value_of(judge, &slots->at[i]), name))
            return true;
    return false;
}

static const Op *first_user(const Judge *judge, Str name)
{
    const Model *model = judge->tree->store.model;
    for (size_t p = 0; p < model->programs.n; p++) {
        for (size_t b = 0; b < model->programs.at[p]->blocks.n; b++) {
            const Block *block = model->programs.at[p]->blocks.at[b];
            for (size_t i = 0; i < block->ops.n; i++)
                if (!block->ops.at[i]->declares &&
                    (slots_list(judge, &block->ops.at[i]->inputs, name) ||
                     slots_list(judge, &block->ops.at[i]->outputs, name)))
                    return block->ops.at[i];
        }
    }
    return NULL;
}

static bool is_stored_name(const Model *model, Str name)
{
    EACH_CHILD (item, model->root)
        if (str_eq(item->key, name))
            return true;
    return false;
}

/* A variable comes with its first use, and goes after its last. */
static int check_membership(const Judge *judge, const Link *link, Err *err)
{
    Str name = link->origin ? link->origin->key : link_key(judge->arena, link);
    const Op *user = first_user(judge, name);
    if (link->removed && user)
        return REFUSE(err, "it is removed, but op %zu of block %zu still uses it", user->index,
                      user->block->index);
    if (!link->removed && is_stored_name(judge->tree->store.model, name))
        return REFUSE(err,
                      "the program has a variable of this name until its renaming is committed");
    if (!link->removed && !user)
        return REFUSE(err, "the program does not declare it; name it in an op's inputs to add it");
    /* The ops may be numbered anew, and a pending file would end up under another. */
    for (size_t i = 0; i < judge->fields.n; i++)
        if (judge->fields.at[i]->verdict != READY)
            return REFUSE(err, "it waits for the pending files of program/");
    return 0;
}

static bool hold_file(const Judge *judge, Pending *p, const Err *why)
{
    p->verdict = INVALID;
    p->why = arena_str(judge->arena, str(why->msg)).at;
    return true;
}

static bool hold_disagreeing(const Judge *judge)
{
    bool held = false;
    Err why;
    for (Pending *p = judge->tree->pending; p; p = p->next) {
        if (p->verdict == READY && p->node->field && p->node->area == AREA_PROGRAM &&
            check_program_field(judge, p, &why) < 0)
            held = hold_file(judge, p, &why);
        for (const Link *name = p->node->tensor ? p->node->names : NULL;
             name && p->verdict == READY; name = name->next_name)
            if (name->origin && name->origin->var && !name->removed &&
                check_item(judge, name->origin, &why) < 0)
                held = hold_file(judge, p, &why);
    }
    for (Link *link = judge->tree->changed; link && judge->tree->store.model->declared;
         link = link->next_changed) {
        bool removal = link->verdict == READY && link->removed && link->origin && link->origin->var;
        if ((removal || is_addition(link)) && check_membership(judge, link, &why) < 0) {
            link->verdict = WAITING;
            link->why = arena_str(judge->arena, str(why.msg)).at;
            held = true;
        }
    }
    return held;
}

void judge_agreement(Judge *judge)
{
    while (hold_disagreeing(judge))
        continue;
}
