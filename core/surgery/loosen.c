/* No size is ever computed here. Each value gets the set of its axes that may have changed: the
 * same ones as its op's inputs for the ops that are listed below, and all of them for any other. */
#include "core/surgery/loosen.h"

#include "core/base/text.h"
#include "core/model/symbols.h"

typedef uint64_t Axes;
static const Axes ALL_AXES = UINT64_MAX;
enum { UNKNOWN_RANK = -1, MOST_AXES = 63 };

typedef enum {
    MIXES_AXES,
    KEEPS_AXES_OF_ALL,   /* an axis of its result depends only on that axis of its inputs */
    KEEPS_AXES_OF_FIRST, /* it keeps the axes of its first input, if the others are unchanged */
    IS_SIZED_BY_FIRST,   /* it mixes axes, but the elements of its first input do not size it */
    IS_SIZED_BY_SHAPES,  /* it mixes axes, but the elements of its inputs do not size it */
    GIVES_SHAPE,
} OpClass;

/* The types of op in each class, without the last underscore that marks working in place. */
static const char *const op_types[] = {
    [KEEPS_AXES_OF_ALL] =
        "Abs Add And BatchNormalization Cast Clip Concat DequantizeLinear Div Dropout Elu Equal "
        "Erf "
        "Exp Gelu Greater HardSigmoid HardSwish Identity InstanceNormalization LayerNormalization "
        "LeakyRelu Less Log LogSoftmax Max Min Mul Neg Not Or PRelu Pow QuantizeLinear Relu "
        "Sigmoid "
        "Softmax Sqrt Sub Sum Tanh Where abs add assign batch_norm cast clip concat divide dropout "
        "elementwise_add elementwise_div elementwise_max elementwise_min elementwise_mul "
        "elementwise_pow elementwise_sub exp fetch gelu hard_sigmoid hard_swish hardsigmoid "
        "hardswish leaky_relu log maximum minimum multiply pow prelu relu relu6 scale sigmoid silu "
        "softmax sqrt subtract swish tanh",
    [KEEPS_AXES_OF_FIRST] = "AveragePool Conv ConvTranspose Gemm GlobalAveragePool MatMul MaxPool "
                            "conv2d conv2d_transpose depthwise_conv2d matmul matmul_v2 pool2d",
    [IS_SIZED_BY_FIRST] = "Reshape Slice Squeeze Unsqueeze reshape reshape2 slice squeeze squeeze2 "
                          "unsqueeze unsqueeze2",
    [IS_SIZED_BY_SHAPES] = "Gather builtin.combine stack",
    [GIVES_SHAPE] = "Shape Size shape shape64",
};

typedef struct {
    bool reached; /* its shape or its elements depend on the input's shape */
    Axes axes;
    int rank;
} Doubt;

typedef struct {
    Operation *o;
    Map classes;
    Doubt *doubts; /* by the variable's number */
    bool ranks_change;
} Loosening;

static void index_classes(Loosening *l)
{
    for (size_t kind = KEEPS_AXES_OF_ALL; kind < COUNT(op_types); kind++)
        for (Str rest = str(op_types[kind]), word; (word = text_token(&rest, " ")).n;)
            *map_slot(l->o->arena, &l->classes, word) = (void *)&op_types[kind];
}

static OpClass class_of(const Loosening *l, const Op *op)
{
    static const char *const transposers[] = {"transA", "trans_x", "transpose_X", "transpose_x"};
    Str type = op->type.value.text;
    const char *const *found = map_get(&l->classes, (Str){type.at, type.n - str_ends(type, "_")});
    for (size_t i = 0; i < COUNT(transposers); i++) {
        const Field *attr = fields_get(&op->attrs, transposers[i]);
        found = attr && attr->value.integer ? NULL : found;
    }
    return found && !fields_get(&op->extras, "domain") ? (OpClass)(found - op_types) : MIXES_AXES;
}

static bool is_first_slot(const Field *slot)
{
    return slot &&
           (str_is(slot->name, "0") || str_is(slot->name, "X") || str_is(slot->name, "Input"));
}

static int declared_rank(const Var *var)
{
    Shape shape = var->shape.value.shape;
    return var->shape.value.type && shape.rank <= MOST_AXES ? (int)shape.rank : UNKNOWN_RANK;
}

/* A result with no declared rank has that of the op's widest input. */
static int rank_of_result(const Loosening *l, const Op *op, const Var *result)
{
    int rank = 0;
    if (declared_rank(result) != UNKNOWN_RANK)
        return declared_rank(result);
    EACH_USE (use, &l->o->flow, op) {
        int its = use_reads(use) ? l->doubts[use->var->number].rank : 0;
        rank = its == UNKNOWN_RANK || rank == UNKNOWN_RANK ? UNKNOWN_RANK : MAX(rank, its);
    }
    return rank;
}

static Axes axes_through(OpClass kind, const Use *use, const Doubt *from, int rank)
{
    if (kind == GIVES_SHAPE)
        return 0;
    if (kind == MIXES_AXES ||
        ((kind == KEEPS_AXES_OF_FIRST || kind == IS_SIZED_BY_FIRST) && !is_first_slot(use->slot)))
        return ALL_AXES;
    bool keeps = kind <= KEEPS_AXES_OF_FIRST && rank != UNKNOWN_RANK && from->rank == rank;
    return keeps || !from->axes ? from->axes : ALL_AXES;
}

/* A normalization's other results are statistics, with an element for each channel. */
static bool is_statistic(const Op *op, const Use *made)
{
    return str_starts(op->type.value.text, "batch_norm") && !str_is(made->slot->name, "0") &&
           !str_is(made->slot->name, "Y");
}

static void doubt_all_within(Loosening *l, const Op *op)
{
    for (size_t b = 0; b < op->blocks.n; b++) {
        const Block *block = op->blocks.at[b];
        for (size_t i = 0; op_owns(op, b) && i < block->vars.n; i++) {
            const Var *var = block->vars.at[i];
            if (!var->born && !var->stored && l->o->program->naming == NAMES_BY_SCOPE)
                l->doubts[var->number] = (Doubt){true, ALL_AXES, declared_rank(var)};
        }
    }
}

static void follow_block(Loosening *l, const Block *block);

static void follow_op(Loosening *l, const Op *op)
{
    const Flow *flow = &l->o->flow;
    OpClass kind = class_of(l, op);
    bool reached = false;
    EACH_USE (use, flow, op)
        reached |= use_reads(use) && l->doubts[use->var->number].reached;
    if (!reached)
        return;
    EACH_USE (made, flow, op) {
        if (made->kind != USE_MAKES || made->var->stored || is_statistic(op, made))
            continue;
        Doubt result = l->doubts[made->var->number];
        result.reached = true;
        if (kind == KEEPS_AXES_OF_ALL || kind == KEEPS_AXES_OF_FIRST)
            result.rank = rank_of_result(l, op, made->var);
        for (const Use *use = flow->uses[op->number].at;
             use < flow->uses[op->number].at + flow->uses[op->number].n && result.axes != ALL_AXES;
             use++)
            if (use_reads(use) && l->doubts[use->var->number].reached)
                result.axes |= axes_through(kind, use, &l->doubts[use->var->number], result.rank);
        l->doubts[made->var->number] = result;
    }
    doubt_all_within(l, op);
    for (size_t b = 0; b < op->blocks.n; b++)
        if (op_owns(op, b))
            follow_block(l, op->blocks.at[b]);
}

static void follow_block(Loosening *l, const Block *block)
{
    for (size_t i = 0; i < block->ops.n; i++)
        if (!op_goes(l->o->surgery, block->ops.at[i]))
            follow_op(l, block->ops.at[i]);
}

/* Whether an op that reads only this input and stored variables has a result with this axis open.
 * If so, the later shapes were declared while the axis was open, and it was pinned since. */
static bool was_open(const Loosening *l, const Var *input, size_t axis)
{
    const Program *program = l->o->program;
    for (size_t i = 0; i < program->ops.n; i++) {
        const Op *op = program->ops.at[i];
        bool is_only_source = op_reads(&l->o->flow, op, input), opens = false;
        if (!is_only_source || !class_of(l, op) || class_of(l, op) > KEEPS_AXES_OF_FIRST)
            continue;
        EACH_USE (use, &l->o->flow, op) {
            is_only_source &= !use_reads(use) || use->var == input || use->var->stored;
            opens |= use->kind == USE_MAKES && declared_rank(use->var) == declared_rank(input) &&
                     use->var->shape.value.shape.dim[axis] < 0;
        }
        if (is_only_source && opens)
            return true;
    }
    return false;
}

static Axes changed_axes(Loosening *l, const Var *input)
{
    const Value *old = &input->shape.value, *fresh = proposed_value(l->o->proposal, &input->shape);
    Axes axes = 0;
    if (!old->type || old == fresh)
        return 0;
    l->ranks_change |= old->shape.rank != fresh->shape.rank;
    if (old->shape.rank != fresh->shape.rank || old->shape.rank > MOST_AXES)
        return ALL_AXES;
    if (!l->classes.n)
        index_classes(l);
    for (size_t i = 0; i < old->shape.rank; i++)
        if (old->shape.dim[i] >= 0 && old->shape.dim[i] != fresh->shape.dim[i] &&
            !was_open(l, input, i))
            axes |= (Axes)1 << i;
    return axes;
}

static Value opened(Arena *arena, const Value *declared, Axes axes)
{
    Value value = *declared;
    Shape old = declared->shape;
    value.shape = symbols_new(arena, old.rank);
    for (size_t i = 0; i < old.rank; i++) {
        Symbol symbol = declared->form == FORM_SYMBOLIC ? symbols_get(old, i) : (Symbol){0};
        if (old.dim[i] >= 0 && (axes >> MIN(i, (size_t)MOST_AXES) & 1))
            symbol.kind = DIMENSION_OPEN;
        symbols_set(value.shape, i, old.dim[i], symbol);
    }
    return value;
}

static void edit_shapes(Loosening *l)
{
    Operation *o = l->o;
    Buf first = {.arena = o->arena};
    size_t count = 0;
    for (size_t i = 0; i < o->program->vars.n; i++) {
        const Var *var = o->program->vars.at[i];
        const Field *shape = &var->shape;
        o->surgery->sizes_open[i] = l->doubts[i].axes && var->type.typed;
        if (!l->doubts[i].axes || !shape->writable || !shape->value.type ||
            var_goes(o->surgery, var) || proposed_value(o->proposal, shape) != &shape->value ||
            feeding_of(o, var) == FED_STILL || feeding_of(o, var) == FED_NOW)
            continue;
        Value value = opened(o->arena, &shape->value, l->doubts[i].axes);
        if (value_eq(&value, &shape->value))
            continue;
        PUSH(o->arena, &o->plan->edits, (FieldEdit){shape, value});
        if (!count++)
            var_path(&first, var);
    }
    if (count)
        PUSH(o->arena, &o->plan->remarks,
             arena_printf(o->arena,
                          "a new shape made %zu declared shape%s stale, starting with "
                          "%s/shape; the dimensions that may depend on it are dynamic now",
                          count, count == 1 ? "" : "s", first.at));
    if (l->ranks_change)
        PUSH(o->arena, &o->plan->remarks,
             "a value has a new rank, and the ranks that are declared after it may be stale");
}

void loosen_shapes(Operation *o)
{
    Loosening l = {.o = o, .doubts = NEW_ARRAY(o->arena, Doubt, o->program->vars.n)};
    bool any = false;
    for (size_t i = 0; i < o->program->vars.n; i++)
        l.doubts[i].rank = declared_rank(o->program->vars.at[i]);
    /* Any value of the first block may be about to become an input. */
    for (size_t i = 0; i < o->program->blocks.at[0]->vars.n; i++) {
        const Var *var = o->program->blocks.at[0]->vars.at[i];
        Doubt *doubt = &l.doubts[var->number];
        if (!var->stored && (doubt->axes = changed_axes(&l, var)))
            any = doubt->reached = true;
    }
    if (!any)
        return;
    if (!l.classes.n)
        index_classes(&l);
    follow_block(&l, o->program->blocks.at[0]);
    edit_shapes(&l);
}
