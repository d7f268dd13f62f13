#include "core/task/around.h"

#include "core/base/nearest.h"
#include "core/surgery/flow.h"
#include "core/task/dot.h"

#include <stdlib.h>

/* A value with more than MOST_SIBLINGS users is followed to them only from the centre. */
enum { MOST_SIBLINGS = 8, LONGEST_ATTR = 24, MOST_ATTRS = 8 };

/* A value that one op has written, or that its block was given, with the ops that read it. */
typedef struct {
    const Var *var;
    const Op *maker; /* NULL for one that is given or stored */
    VEC(const Op *) users;
    bool is_output;
} Wire;

typedef VEC(Wire *) Wires;

typedef struct {
    Arena *arena;
    const Program *program;
    const Op *op; /* the centre is either `op` or `var` */
    const Var *var;
    Flow flow;
    Wires all, *in, *out; /* `in` and `out` are by the op's number */
    size_t *distance;     /* by the op's number, from 1; 0 for one that is not drawn */
    VEC(const Op *) drawn;
} Around;

static bool ends_in_path(Str typed, Str path)
{
    size_t n = MIN(typed.n, path.n);
    Str longer = typed.n > path.n ? typed : path;
    return str_eq(str_from(typed, typed.n - n), str_from(path, path.n - n)) &&
           (longer.n == n || longer.at[longer.n - n - 1] == '/');
}

/* A path may start at any folder, inside the mount or above it. */
static bool find_by_path(Around *a, const Program *program, Str typed)
{
    Buf path = {.arena = a->arena};
    for (size_t i = 0; i < program->ops.n + program->vars.n; i++) {
        const Op *op = i < program->ops.n ? program->ops.at[i] : NULL;
        const Var *var = op ? NULL : program->vars.at[i - program->ops.n];
        buf_cut(&path, 0);
        if (op)
            op_path(&path, op);
        else
            var_path(&path, var);
        if (!ends_in_path(typed, buf_view(&path)) ||
            (a->op && op && a->op->block->index <= op->block->index))
            continue;
        if (!op && a->op)
            break;
        a->op = op;
        if ((a->var = var))
            break;
    }
    return a->op || a->var;
}

static bool find_by_name(Around *a, const Program *program, Str typed)
{
    for (size_t i = 0; i < program->vars.n && !a->var; i++)
        a->var = str_eq(program->vars.at[i]->name, typed) ? program->vars.at[i] : NULL;
    for (size_t i = 0; i < program->ops.n && !a->var && !a->op; i++) {
        const Op *op = program->ops.at[i];
        const Field *name = fields_get(&op->extras, "name");
        if ((name && str_eq(name->value.text, typed)) ||
            (op->fetched.at && str_eq(op->fetched, typed)))
            a->op = op;
    }
    return a->op || a->var;
}

/* A variable's name wins over an op's number, as some exporters name values by numbers. */
static int find_centre(Around *a, const Model *model, const char *centre, Err *err)
{
    Str typed = str(centre);
    Nearest nearest = {.arena = a->arena, .typed = typed};
    for (size_t p = 0; p < model->programs.n; p++)
        if (find_by_name(a, a->program = model->programs.at[p], typed))
            return 0;
    typed.n -= str_ends(typed, "/");
    for (size_t p = 0; p < model->programs.n; p++)
        if (find_by_path(a, a->program = model->programs.at[p], typed))
            return 0;
    const Block *top = (a->program = model->programs.at[0])->blocks.at[0];
    if (*centre && !centre[strspn(centre, "0123456789")] &&
        strtoull(centre, NULL, 10) < top->ops.n) {
        a->op = top->ops.at[strtoull(centre, NULL, 10)];
        return 0;
    }
    for (size_t i = 0; i < a->program->vars.n; i++)
        nearest_offer(&nearest, a->program->vars.at[i]->name);
    for (size_t i = 0; i < top->ops.n; i++)
        nearest_offer(&nearest, str(arena_printf(a->arena, "%04zu.%s", i,
                                                 top->ops.at[i]->type.value.text.at)));
    return FAIL(err, ENOENT, "the program has no op or variable '%s'%s", centre,
                nearest_hint(&nearest));
}

static Wire *new_wire(Around *a, const Var *var, const Op *maker)
{
    Wire *wire = NEW(a->arena, Wire);
    *wire = (Wire){.var = var, .maker = maker};
    PUSH(a->arena, &a->all, wire);
    if (maker)
        PUSH(a->arena, &a->out[maker->number], wire);
    return wire;
}

static Wire *wire_of(Around *a, Wire **latest, const Var *var)
{
    const Op *giver =
        var->born || var->stored || a->program->naming != NAMES_BY_SCOPE ? NULL : var->block->owner;
    return latest[var->number] =
               latest[var->number] ? latest[var->number] : new_wire(a, var, giver);
}

static void add_user(Around *a, Wire *wire, const Op *op)
{
    if (wire->users.n && wire->users.at[wire->users.n - 1] == op)
        return;
    PUSH(a->arena, &wire->users, op);
    PUSH(a->arena, &a->in[op->number], wire);
}

/* What a block hands out, or writes outside itself, goes to the op that runs it. */
static void wire_block(Around *a, Wire **latest, const Block *block)
{
    for (size_t i = 0; i < block->ops.n; i++) {
        const Op *op = block->ops.at[i];
        if (op->role == OP_DECLARES)
            continue;
        EACH_USE (use, &a->flow, op)
            if (use->op == op && use_reads(use) && op->role != OP_FEEDS)
                add_user(a, wire_of(a, latest, use->var),
                         op->role == OP_YIELDS && block->owner ? block->owner : op);
        for (size_t b = 0; b < op->blocks.n; b++)
            if (op_owns(op, b))
                wire_block(a, latest, op->blocks.at[b]);
        EACH_USE (use, &a->flow, op) {
            if (use->op != op || use->kind != USE_MAKES || use->var->stored ||
                op->role == OP_FETCHES)
                continue;
            latest[use->var->number] = new_wire(a, use->var, op);
            if (use->var->block != block && block->owner)
                add_user(a, latest[use->var->number], block->owner);
        }
    }
    Uses results = block_results(a->arena, block);
    EACH (const Use, use, results) {
        if (block->owner)
            add_user(a, wire_of(a, latest, use->var), block->owner);
        else
            wire_of(a, latest, use->var)->is_output = true;
    }
}

static void reach(Around *a, const Op *op, size_t distance)
{
    if (op && !a->distance[op->number]) {
        a->distance[op->number] = distance;
        PUSH(a->arena, &a->drawn, op);
    }
}

/* An op's makers and users are one hop from it, and so are a variable's. */
static void spread(Around *a, size_t hops)
{
    reach(a, a->op, 1);
    for (size_t i = 0; i < a->all.n; i++) {
        const Wire *wire = a->all.at[i];
        for (size_t k = 0; wire->var == a->var && k <= wire->users.n; k++)
            reach(a, k ? wire->users.at[k - 1] : wire->maker, 2);
    }
    for (size_t next = 0; next < a->drawn.n; next++) {
        const Op *op = a->drawn.at[next];
        size_t distance = a->distance[op->number];
        Wires in = a->in[op->number], out = a->out[op->number];
        for (size_t i = 0; distance <= hops && i < in.n; i++)
            reach(a, in.at[i]->maker, distance + 1);
        for (size_t i = 0; distance <= hops && i < out.n; i++)
            for (size_t k = 0;
                 k < out.at[i]->users.n && (op == a->op || out.at[i]->users.n <= MOST_SIBLINGS);
                 k++)
                reach(a, out.at[i]->users.at[k], distance + 1);
    }
}

static void add_attrs(Buf *out, const Op *op)
{
    size_t shown = 0;
    EACH (const Field, attr, op->attrs) {
        Buf text = {.arena = out->arena};
        value_print_inline(&text, &attr->value);
        if (attr->incidental || !attr->writable || text.n > LONGEST_ATTR ||
            str_starts(attr->name, "op_"))
            continue;
        if (shown++ == MOST_ATTRS) {
            buf_puts(out, "\\n...");
            break;
        }
        buf_puts(out, "\\n");
        dot_text(out, attr->name);
        buf_byte(out, '=');
        dot_text(out, buf_view(&text));
    }
}

static void draw_op(const Around *a, Buf *out, const Op *op)
{
    size_t folded = 0;
    buf_printf(out, "  op_%zu [label=\"%04zu.", op->number, op->index);
    dot_text(out, op->type.value.text);
    if (op->block->index)
        buf_printf(out, "\\nin block %zu", op->block->index);
    if (op->fetched.at) {
        buf_puts(out, "\\n");
        dot_text(out, op->fetched);
    }
    for (size_t i = 0; i < a->in[op->number].n; i++) {
        const Var *var = a->in[op->number].at[i]->var;
        if (var->stored && var != a->var && folded++ < MOST_FOLDED) {
            buf_puts(out, "\\n");
            dot_text(out, var->name);
            dot_shape(out, var, "  ");
        }
    }
    if (folded > MOST_FOLDED)
        buf_printf(out, "\\nand %zu more", folded - MOST_FOLDED);
    if (op == a->op)
        add_attrs(out, op);
    buf_printf(out, "\", fillcolor=\"%s\"%s];\n",
               op->role == OP_FEEDS || op->role == OP_FETCHES ? COLOUR_OF_END
               : op->blocks.n                                 ? COLOUR_OF_BLOCKS
               : folded                                       ? COLOUR_OF_WEIGHTS
                                                              : "white",
               op == a->op ? ", penwidth=3" : "");
}

static void draw_edge(const Around *a, Buf *out, const char *from, const char *to, const Var *var,
                      const char *style)
{
    buf_printf(out, "  %s -> %s [label=\" ", from, to);
    dot_text(out, var->name);
    dot_shape(out, var, "\\n ");
    buf_printf(out, "\"%s%s];\n", style,
               var == a->var ? ", penwidth=3, color=black, fontcolor=black" : "");
}

static const char *id_of(const Around *a, const Op *op)
{
    return arena_printf(a->arena, "op_%zu", op->number);
}

/* A stub stands for ops that are not drawn. It shows the first of them, and how many others there
 * are. */
static const char *draw_stub(const Around *a, Buf *out, const char *id, const Op *op, size_t count)
{
    buf_printf(out,
               "  %s [shape=plaintext, style=\"\", fontsize=9, fontcolor=gray40, label=\"%04zu.",
               id, op->index);
    dot_text(out, op->type.value.text);
    if (op->block->index)
        buf_printf(out, "\\nin block %zu", op->block->index);
    if (count > 1)
        buf_printf(out, "\\nand %zu more", count - 1);
    buf_puts(out, "\"];\n");
    return id;
}

static const char *draw_end(Buf *out, const char *id, const char *word, const char *colour)
{
    buf_printf(out, "  %s [label=\"%s\", fillcolor=\"%s\"];\n", id, word, colour);
    return id;
}

static void draw_wire(const Around *a, Buf *out, const Wire *wire, size_t number)
{
    const Op *first_hidden = NULL;
    size_t hidden = 0;
    bool from_drawn = wire->maker && a->distance[wire->maker->number];
    for (size_t k = 0; k < wire->users.n; k++)
        if (!a->distance[wire->users.at[k]->number] && !hidden++)
            first_hidden = wire->users.at[k];
    if (wire->var != a->var && (wire->var->stored || (!from_drawn && hidden == wire->users.n)))
        return;
    const char *source = arena_printf(a->arena, "from_%zu", number),
               *sink = arena_printf(a->arena, "to_%zu", number),
               *from = from_drawn          ? id_of(a, wire->maker)
                       : wire->maker       ? draw_stub(a, out, source, wire->maker, 1)
                       : wire->var->stored ? draw_end(out, source, "tensor", COLOUR_OF_WEIGHTS)
                                           : draw_end(out, source, "input", COLOUR_OF_END);
    for (size_t k = 0; k < wire->users.n; k++)
        if (a->distance[wire->users.at[k]->number])
            draw_edge(a, out, from, id_of(a, wire->users.at[k]), wire->var,
                      wire->maker && !from_drawn ? ", style=dashed" : "");
    if (hidden && from_drawn)
        draw_edge(a, out, from, draw_stub(a, out, sink, first_hidden, hidden), wire->var,
                  ", style=dashed");
    if (wire->is_output && (from_drawn || wire->var == a->var))
        draw_edge(a, out, from,
                  draw_end(out, arena_printf(a->arena, "out_%zu", number), "output", COLOUR_OF_END),
                  wire->var, "");
    else if (!wire->users.n && wire->var == a->var)
        draw_edge(a, out, from, draw_end(out, sink, "unused", "white"), wire->var, "");
}

int around_print(Buf *out, const Model *model, const char *centre, size_t hops, Err *err)
{
    Around a = {.arena = out->arena};
    TRY(find_centre(&a, model, centre, err));
    const Program *program = a.program;
    if (a.op && a.op->role == OP_DECLARES && op_first_result(a.op)) {
        a.var = op_first_result(a.op);
        a.op = NULL;
    }
    if (a.var && program->naming == NAMES_BY_PROGRAM)
        a.var = flow_value(a.var->block, a.var->name, NULL);
    TRY(flow_find(a.arena, &(Proposal){0}, program, &a.flow, err));
    Wire **latest = NEW_ARRAY(a.arena, Wire *, program->vars.n);
    a.in = NEW_ARRAY(a.arena, Wires, program->ops.n);
    a.out = NEW_ARRAY(a.arena, Wires, program->ops.n);
    a.distance = NEW_ARRAY(a.arena, size_t, program->ops.n);
    for (size_t b = 0; b < program->blocks.n; b++)
        if (!program->blocks.at[b]->owner)
            wire_block(&a, latest, program->blocks.at[b]);
    if (a.var)
        wire_of(&a, latest, a.var);
    spread(&a, hops);
    dot_begin(out);
    for (size_t i = 0; i < program->ops.n; i++)
        if (a.distance[i])
            draw_op(&a, out, program->ops.at[i]);
    for (size_t i = 0; i < a.all.n; i++)
        draw_wire(&a, out, a.all.at[i], i);
    buf_puts(out, "}\n");
    return 0;
}
