#include "core/task/diff_ops.h"

#include "core/base/text.h"
#include "core/surgery/flow.h"
#include "core/task/align.h"

#include <assert.h>

typedef struct {
    Arena *arena;
    Alignment al;
    const Op **makers[2]; /* by the variable's number: the unpaired op that makes it, or NULL */
    bool *is_read[2];     /* by the variable's number */
    OpChanges major, minor;
} Differ;

/* The folder of each side that a field is in. */
typedef struct {
    const char *a, *b;
    const Block *in_a, *in_b; /* where the field's names are values' names; else NULL */
} Folders;

static const char *text_of(Arena *arena, const Value *value)
{
    Buf text = {.arena = arena};
    if (value->type == VALUE_NAMES && value->list.n == 1)
        buf_str(&text, value->list.at[0].text);
    else if (value->type == VALUE_DTYPE)
        buf_puts(&text, dtype_name((DType)value->integer));
    else
        value_print_inline(&text, value);
    return buf_text(&text);
}

static const char *path_in(Arena *arena, const char *folder, Str name)
{
    Buf path = {.arena = arena};
    buf_printf(&path, "%s/", folder);
    name_encode(&path, name);
    return path.at;
}

static Folders below(const Differ *d, Folders in, const char *name)
{
    return (Folders){path_in(d->arena, in.a, str(name)), path_in(d->arena, in.b, str(name)),
                     in.in_a, in.in_b};
}

/* Adds the op that makes each value, to tell apart values that have one name on both sides. */
static const char *text_with_makers(Arena *arena, const Block *block, const Value *names)
{
    Buf text = {.arena = arena};
    EACH (const Value, name, names->list) {
        const Var *var = flow_value(block, name->text, NULL);
        const Op *maker = NULL;
        for (size_t i = 0; var && i < var->block->ops.n; i++)
            maker = fields_name(&var->block->ops.at[i]->outputs, var->name) ? var->block->ops.at[i]
                                                                            : maker;
        buf_printf(&text, "%s%.*s", text.n ? ", " : "", STR_WHOLE(name->text));
        if (maker)
            buf_printf(&text, " (from %04zu.%.*s)", maker->index, STR_ARG(maker->type.value.text));
    }
    return buf_text(&text);
}

/* Either field may be NULL. */
static void note_field(Differ *d, Folders in, const Field *a, const Field *b)
{
    const char *old = a ? path_in(d->arena, in.a, a->name) : NULL,
               *path = b ? path_in(d->arena, in.b, b->name) : old;
    OpChange change = {!a   ? OP_ADDED
                       : !b ? OP_REMOVED
                            : OP_CHANGED,
                       path, old && strcmp(old, path) != 0 ? old : NULL,
                       a ? text_of(d->arena, &a->value) : NULL,
                       b ? text_of(d->arena, &b->value) : NULL};
    if (a && b && in.in_a && value_eq(&a->value, &b->value)) {
        change.a = text_with_makers(d->arena, in.in_a, &a->value);
        change.b = text_with_makers(d->arena, in.in_b, &b->value);
    }
    PUSH(d->arena, &d->major, change);
}

/* The first value that an op computes on, which is no constant. */
static const Var *main_input(const Differ *d, size_t side, const Op *op)
{
    EACH (const Field, slot, op->inputs) {
        EACH (const Value, name, slot->value.list) {
            const Var *var = flow_value(op->block, name->text, op);
            const Op *maker = var ? d->makers[side][var->number] : NULL;
            if (var && !var->stored && !(maker && !maker->inputs.n))
                return var;
        }
    }
    return NULL;
}

/* Follows a value back through the ops that the other side lacks. */
static const Var *source_of(const Differ *d, size_t side, const Var *var)
{
    for (size_t steps = d->al.programs[side]->ops.n;
         var && d->makers[side][var->number] && steps--;) {
        const Var *input = main_input(d, side, d->makers[side][var->number]);
        if (!input)
            break;
        var = input;
    }
    return var;
}

static bool are_counterparts(const Differ *d, const Var *x, const Var *y)
{
    return d->al.vars[0][x->number] ? d->al.vars[0][x->number] == y
                                    : !d->al.vars[1][y->number] && str_eq(x->name, y->name);
}

static bool is_same_value(const Differ *d, const Block *in_a, Str a, const Block *in_b, Str b)
{
    const Var *x = flow_value(in_a, a, NULL), *y = flow_value(in_b, b, NULL);
    if (!x || !y)
        return !x && !y && str_eq(a, b);
    if (are_counterparts(d, x, y))
        return true;
    return are_counterparts(d, source_of(d, 0, x), source_of(d, 1, y));
}

static bool are_same_values(const Differ *d, const Block *in_a, const Value *a, const Block *in_b,
                            const Value *b)
{
    for (size_t i = 0; a->list.n == b->list.n && i < a->list.n; i++)
        if (!is_same_value(d, in_a, a->list.at[i].text, in_b, b->list.at[i].text))
            return false;
    return a->list.n == b->list.n;
}

typedef enum { AS_VALUES, AS_INPUTS, AS_OUTPUTS } Comparison;

/* An op's fields that number its blocks, or list what they use, are passed over: comparing the
 * blocks themselves tells more. */
static bool is_equal(const Differ *d, Comparison how, const Field *a, const Field *b)
{
    bool runs_blocks = a->role == ROLE_ATTR && a->op->blocks.n && !a->writable;
    if (how == AS_VALUES)
        return a->incidental || runs_blocks || value_eq(&a->value, &b->value);
    if (how == AS_OUTPUTS)
        return a->op->blocks.n || a->value.list.n == b->value.list.n;
    return a->use == USE_LISTS ||
           are_same_values(d, a->op->block, &a->value, b->op->block, &b->value);
}

/* An empty slot is as good as none. */
static bool counts_alone(Comparison how, const Field *field)
{
    return how == AS_VALUES ? !field->incidental : field->value.list.n > 0;
}

static bool fields_differ(Differ *d, Comparison how, const Folders *in, const Fields *a,
                          const Fields *b)
{
    bool differ = false;
    EACH (const Field, x, *a) {
        const Field *y = (size_t)(x - a->at) < b->n ? &b->at[x - a->at] : NULL;
        y = y && str_eq(x->name, y->name) ? y : fields_find(b, x->name);
        bool differs = y ? !is_equal(d, how, x, y) : counts_alone(how, x);
        if (differs && in)
            note_field(d, *in, x, y);
        differ |= differs;
    }
    EACH (const Field, y, *b) {
        const Field *x = (size_t)(y - b->at) < a->n ? &a->at[y - b->at] : NULL;
        bool lacking =
            !(x && str_eq(x->name, y->name)) && !fields_find(a, y->name) && counts_alone(how, y);
        if (lacking && in)
            note_field(d, *in, NULL, y);
        differ |= lacking;
    }
    return differ;
}

static const char *path_of_op(Arena *arena, const Op *op)
{
    Buf path = {.arena = arena};
    op_path(&path, op);
    return path.at;
}

static const char *path_of_var(Arena *arena, const Var *var)
{
    Buf path = {.arena = arena};
    var_path(&path, var);
    return path.at;
}

/* The attributes of an op that feeds or fetches repeat its variable and its place. */
static void diff_pair(Differ *d, const Op *a, const Op *b)
{
    const struct {
        const char *folder;
        Comparison how;
        const Fields *a, *b;
    } parts[] = {{NULL, AS_VALUES, &a->extras, &b->extras},
                 {"inputs", AS_INPUTS, &a->inputs, &b->inputs},
                 {"outputs", AS_OUTPUTS, &a->outputs, &b->outputs},
                 {"attrs", AS_VALUES, &a->attrs, &b->attrs}};
    bool is_end = a->role == OP_FEEDS || a->role == OP_FETCHES;
    for (size_t i = 0; i < COUNT(parts) - is_end; i++) {
        if (!fields_differ(d, parts[i].how, NULL, parts[i].a, parts[i].b))
            continue;
        Folders in = {path_of_op(d->arena, a), path_of_op(d->arena, b), a->block, b->block};
        in = parts[i].folder ? below(d, in, parts[i].folder) : in;
        fields_differ(d, parts[i].how, &in, parts[i].a, parts[i].b);
    }
}

static bool is_dead(const Differ *d, size_t side, const Op *op)
{
    EACH (const Field, slot, op->outputs) {
        EACH (const Value, name, slot->value.list) {
            const Var *var = flow_value(op->block, name->text, NULL);
            if (!var || d->is_read[side][var->number])
                return false;
        }
    }
    return op->role == OP_COMPUTES && op_first_result(op);
}

static void note_op(Differ *d, size_t side, const Op *op)
{
    Buf call = {.arena = d->arena};
    op_print_call(&call, op);
    buf_puts(&call, is_dead(d, side, op) ? ", which nothing uses" : "");
    PUSH(d->arena, op->role == OP_DECLARES ? &d->minor : &d->major,
         (OpChange){side ? OP_ADDED : OP_REMOVED, path_of_op(d->arena, op), NULL,
                    side ? NULL : call.at, side ? call.at : NULL});
}

/* If an op that runs blocks is added or removed, the ops in those blocks are not listed. */
static void diff_block(Differ *d, const Block *a, const Block *b)
{
    for (size_t i = 0, k = 0; i < a->ops.n || k < b->ops.n;) {
        const Op *x = i < a->ops.n ? a->ops.at[i] : NULL, *y = k < b->ops.n ? b->ops.at[k] : NULL;
        const Op *partner = x ? d->al.ops[0][x->number] : NULL;
        if (x && !partner)
            note_op(d, 0, a->ops.at[i++]);
        else if (y && !d->al.ops[1][y->number])
            note_op(d, 1, b->ops.at[k++]);
        else if (y && (!x || y->role == OP_DECLARES))
            k++;
        else if (x) {
            diff_pair(d, x, partner);
            i++;
            k += partner == y;
        }
    }
}

static void diff_var(Differ *d, const Var *a, const Var *b)
{
    const Field *fields[][2] = {
        {&a->type, &b->type}, {&a->dtype, &b->dtype}, {&a->shape, &b->shape}};
    for (size_t i = 0; i < COUNT(fields) && !a->item; i++) {
        const Field *x = fields[i][0], *y = fields[i][1];
        if (!value_eq(&x->value, &y->value) && (i || (x->typed || y->typed)))
            note_field(d, (Folders){.a = path_of_var(d->arena, a), .b = path_of_var(d->arena, b)},
                       x->value.type ? x : NULL, y->value.type ? y : NULL);
    }
    if (!str_eq(a->name, b->name))
        PUSH(d->arena, &d->minor,
             (OpChange){OP_RENAMED, path_of_var(d->arena, b), path_of_var(d->arena, a),
                        arena_str(d->arena, a->name).at, arena_str(d->arena, b->name).at});
}

/* A list of outputs that differs only through an op that one side lacks is told by that op. */
static void diff_ends(Differ *d, Folders in, const Fields *a, const Fields *b)
{
    const Block *in_a = in.in_a, *in_b = in.in_b;
    static const char *const names[] = {"feeds", "fetches"};
    for (size_t i = 0; i < COUNT(names); i++) {
        const Field *x = fields_get(a, names[i]), *y = fields_get(b, names[i]);
        if (!x || !y)
            continue;
        bool by_name = !in_a->index && !value_eq(&x->value, &y->value),
             listed = in_a->extras.n && fields_get(&in_a->extras, names[i]);
        if (by_name || (listed && !are_same_values(d, in_a, &x->value, in_b, &y->value)))
            note_field(d, in, x, y);
    }
}

static void find_makers(Differ *d, size_t side)
{
    const Program *program = d->al.programs[side];
    d->makers[side] = NEW_ARRAY(d->arena, const Op *, program->vars.n);
    for (size_t i = 0; i < program->ops.n; i++) {
        const Op *op = program->ops.at[i];
        for (size_t s = 0; !d->al.ops[side][i] && s < op->outputs.n; s++) {
            EACH (const Value, name, op->outputs.at[s].value.list) {
                const Var *var = flow_value(op->block, name->text, NULL);
                if (var && !d->al.vars[side][var->number])
                    d->makers[side][var->number] = op;
            }
        }
    }
}

static void find_readers(Differ *d, size_t side)
{
    const Program *program = d->al.programs[side];
    Flow flow;
    Err why;
    d->is_read[side] = NEW_ARRAY(d->arena, bool, program->vars.n);
    if (flow_find(d->arena, &(Proposal){0}, program, &flow, &why) < 0) {
        memset(d->is_read[side], true, program->vars.n);
        return;
    }
    for (size_t i = 0; i < program->ops.n; i++)
        EACH_USE (use, &flow, program->ops.at[i]) {
            d->is_read[side][use->var->number] |= use_reads(use);
            if (use->kind == USE_OVERWRITES && op_first_result(use->op))
                d->is_read[side][op_first_result(use->op)->number] = true;
        }
    for (size_t b = 0; b < program->blocks.n; b++) {
        Uses results = block_results(d->arena, program->blocks.at[b]);
        EACH (const Use, use, results)
            d->is_read[side][use->var->number] = true;
    }
}

/* Notes the variables that only one side declares. */
static void note_idle_vars(Differ *d, size_t side)
{
    const Program *program = d->al.programs[side];
    for (size_t i = 0; i < program->vars.n; i++) {
        const Var *var = program->vars.at[i];
        const Block *other = d->al.blocks[side][var->block->index];
        const char *type = var->type.value.text.at;
        if (other && !var->stored && !d->al.vars[side][i] && !map_get(&other->var_named, var->name))
            PUSH(d->arena, &d->minor,
                 (OpChange){side ? OP_ADDED : OP_REMOVED, path_of_var(d->arena, var), NULL,
                            side ? NULL : type, side ? type : NULL});
    }
}

static void note_whole(Differ *d, size_t side, const char *path, size_t ops)
{
    const char *size = arena_printf(d->arena, "%zu op%s", ops, ops == 1 ? "" : "s");
    PUSH(d->arena, &d->major,
         (OpChange){side ? OP_ADDED : OP_REMOVED, path, NULL, side ? NULL : size,
                    side ? size : NULL});
}

static const char *path_of_block(Arena *arena, const Block *block)
{
    Buf path = {.arena = arena};
    block_path(&path, block);
    return path.at;
}

static const char *path_of_program(Arena *arena, const Program *program)
{
    Buf path = {.arena = arena};
    program_path(&path, program);
    return path.at;
}

static void diff_program(Differ *d, const Program *a, const Program *b)
{
    d->al = align_programs(d->arena, a, b);
    for (size_t side = 0; side < 2; side++) {
        find_makers(d, side);
        find_readers(d, side);
        note_idle_vars(d, side);
    }
    if (a->blocks.n && b->blocks.n)
        diff_ends(d,
                  (Folders){path_of_program(d->arena, a), path_of_program(d->arena, b),
                            a->blocks.at[0], b->blocks.at[0]},
                  &a->facts, &b->facts);
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = 0; i < d->al.programs[side]->blocks.n; i++) {
            const Block *block = d->al.programs[side]->blocks.at[i], *other = d->al.blocks[side][i];
            if (!other && (!block->owner || d->al.ops[side][block->owner->number]))
                note_whole(d, side, path_of_block(d->arena, block), block->ops.n);
            if (!other || side)
                continue;
            diff_block(d, block, other);
            if (i)
                diff_ends(d,
                          (Folders){path_of_block(d->arena, block), path_of_block(d->arena, other),
                                    block, other},
                          &block->extras, &other->extras);
        }
    }
    for (size_t i = 0; i < a->vars.n; i++)
        if (d->al.vars[0][i])
            diff_var(d, a->vars.at[i], d->al.vars[0][i]);
}

/* The main programs are a pair, and functions are paired by name. */
OpChanges diff_ops(Arena *arena, const Model *a, const Model *b)
{
    Differ d = {.arena = arena};
    Map functions = {0};
    bool *paired = NEW_ARRAY(arena, bool, b->programs.n);
    for (size_t i = b->programs.n; i-- > 1;)
        *map_slot(arena, &functions, b->programs.at[i]->name) = b->programs.at[i];
    for (size_t i = 0; i < a->programs.n; i++) {
        const Program *program = a->programs.at[i],
                      *other = i ? map_get(&functions, program->name) : b->programs.at[0];
        if (i && i < b->programs.n && str_eq(b->programs.at[i]->name, program->name))
            other = b->programs.at[i];
        assert(other || i);
        if (other && !paired[other->index]) {
            paired[other->index] = true;
            diff_program(&d, program, other);
        } else {
            note_whole(&d, 0, path_of_program(arena, program), program->ops.n);
        }
    }
    for (size_t i = 0; i < b->programs.n; i++)
        if (!paired[i])
            note_whole(&d, 1, path_of_program(arena, b->programs.at[i]), b->programs.at[i]->ops.n);
    return d.major.n ? d.major : d.minor;
}
