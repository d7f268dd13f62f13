#include "core/task/graph.h"

#include "core/task/dot.h"

/* What last gave a variable its value, and the deepest block that has read it since. */
typedef struct {
    const Op *op;
    const Block *written_in, *read_in;
} Origin;

typedef struct {
    Buf *out;
    Buf edges; /* printed last, as an edge inside a cluster would pull its ends into it */
    Arena *arena;
    const Program *program;
    size_t number; /* of the program */
    Map origin_of;
    int depth;
} Grapher;

static void add_id(const Grapher *g, Buf *out, const Op *op)
{
    buf_printf(out, "op_%zu_%zu_%zu", g->number, op->block->index, op->index);
}

static void begin_edge(Grapher *g, const Op *from, const Op *to)
{
    buf_puts(&g->edges, "  ");
    add_id(g, &g->edges, from);
    buf_puts(&g->edges, " -> ");
    add_id(g, &g->edges, to);
}

static Origin *origin_of(Grapher *g, Str name)
{
    Origin **origin = (Origin **)map_slot(g->arena, &g->origin_of, name);
    return *origin = *origin ? *origin : NEW(g->arena, Origin);
}

static bool is_listed(const Program *program, const char *fact, Str name)
{
    const Field *field = fields_get(&program->facts, fact);
    for (size_t i = 0; field && i < field->value.list.n; i++)
        if (str_eq(field->value.list.at[i].text, name))
            return true;
    return false;
}

static bool runs(const Op *op, const Block *block)
{
    return block && block->owner == op;
}

/* An op that runs blocks lists all that they use, which the ops inside them show better. */
static size_t add_inputs(Grapher *g, const Op *op, Buf *label)
{
    size_t folded = 0;
    for (size_t s = 0; s < op->inputs.n; s++) {
        const Value *names = &op->inputs.at[s].value;
        for (size_t i = 0; i < names->list.n; i++) {
            Str name = names->list.at[i].text;
            const Var *var = block_find_var(op->block, name, NULL);
            Origin *origin = origin_of(g, name);
            if (runs(op, origin->read_in) && op->inputs.at[s].value.list.n > 1)
                continue;
            origin->read_in = op->block;
            if (origin->op) {
                begin_edge(g, origin->op, op);
                buf_puts(&g->edges, " [label=\"");
                dot_shape(&g->edges, var, " ");
                buf_puts(&g->edges, "\"];\n");
            } else if (var && var->stored && folded++ < MOST_FOLDED) {
                buf_puts(label, "\\n");
                dot_text(label, name);
                dot_shape(label, var, "  ");
            }
        }
    }
    if (folded > MOST_FOLDED)
        buf_printf(label, "\\nand %zu more", folded - MOST_FOLDED);
    return folded;
}

/* Returns whether the op gives one of the program's inputs. */
static bool add_outputs(Grapher *g, const Op *op, Buf *label)
{
    bool feeds = false;
    for (size_t s = 0; s < op->outputs.n; s++) {
        const Value *names = &op->outputs.at[s].value;
        for (size_t i = 0; i < names->list.n; i++) {
            Origin *origin = origin_of(g, names->list.at[i].text);
            if (!origin->op && !op->fetched.at &&
                is_listed(g->program, "feeds", names->list.at[i].text)) {
                feeds = true;
                buf_puts(label, "\\n");
                dot_text(label, names->list.at[i].text);
            }
            if (!runs(op, origin->written_in))
                *origin = (Origin){op, op->block, NULL};
        }
    }
    return feeds;
}

static void add_block(Grapher *g, const Block *block);

static void add_cluster(Grapher *g, const Block *block)
{
    const Field *name = fields_get(&block->extras, "name");
    buf_printf(g->out,
               "  subgraph cluster_%zu_%zu {\n  style=\"rounded,filled\"; fillcolor=\"#f4f4f4\"; "
               "color=gray50; labeljust=l; label=\"block %zu",
               g->number, block->index, block->index);
    buf_puts(g->out, name || block->owner ? ": " : "");
    dot_text(g->out, name           ? name->value.text
                     : block->owner ? block->owner->type.value.text
                                    : str(""));
    buf_puts(g->out, "\";\n");
    g->depth++;
    add_block(g, block);
    g->depth--;
    buf_puts(g->out, "  }\n");
}

static void add_op(Grapher *g, const Op *op)
{
    Buf label = {.arena = g->arena}, unused = {.arena = g->arena};
    dot_text(&label, op->type.value.text);
    /* What enters a loop is what was there before its body wrote anything. */
    for (size_t s = 0; op->blocks.n && s < op->inputs.n; s++)
        for (size_t i = 0; op->inputs.at[s].value.list.n > 1 && i < op->inputs.at[s].value.list.n;
             i++)
            origin_of(g, op->inputs.at[s].value.list.at[i].text)->read_in = op->blocks.at[0];
    size_t folded = add_inputs(g, op, op->blocks.n ? &unused : &label);
    for (size_t i = 0; i < op->blocks.n && g->depth < MOST_NESTING; i++) {
        const Block *inner = op->blocks.at[i];
        const Op *first = NULL;
        for (size_t k = inner->ops.n; k--;)
            first = inner->ops.at[k]->role == OP_DECLARES ? first : inner->ops.at[k];
        if (!runs(op, inner) || !first)
            continue;
        for (size_t k = 0; k < inner->vars.n; k++)
            if (g->program->single_inputs && inner->vars.at[k]->born == 0 &&
                !inner->vars.at[k]->stored)
                origin_of(g, inner->vars.at[k]->name)->op = op;
        add_cluster(g, inner);
        begin_edge(g, op, first);
        buf_printf(&g->edges, " [style=dashed, lhead=cluster_%zu_%zu];\n", g->number, inner->index);
    }
    if (op->fetched.at) {
        buf_puts(&label, "\\n");
        dot_text(&label, op->fetched);
    }
    bool end = add_outputs(g, op, &label) || op->fetched.at;
    buf_puts(g->out, "  ");
    add_id(g, g->out, op);
    buf_printf(g->out, " [label=\"%s\", fillcolor=\"%s\"];\n", buf_text(&label),
               end            ? COLOUR_OF_END
               : op->blocks.n ? COLOUR_OF_BLOCKS
               : folded       ? COLOUR_OF_WEIGHTS
                              : "white");
}

/* Where no ops stand for a block's inputs or outputs, each is drawn as if one did. */
static void add_ends(Grapher *g, const Block *block, bool outputs)
{
    const Field *ends = fields_get(&block->extras, outputs ? "fetches" : "feeds");
    for (size_t i = 0; ends && i < ends->value.list.n; i++) {
        Op *op = NEW(g->arena, Op);
        Value name = {.type = VALUE_NAMES, .list = {&ends->value.list.at[i], 1}};
        *op = (Op){.type.value.text = str(outputs ? "output" : "input"),
                   .block = (Block *)block,
                   .index = block->ops.n + 2 * i + outputs,
                   .fetched = name.list.at->text};
        fields_add(g->arena, outputs ? &op->inputs : &op->outputs, str(""), name);
        add_op(g, op);
    }
}

static void add_block(Grapher *g, const Block *block)
{
    add_ends(g, block, false);
    for (size_t i = 0; i < block->ops.n; i++) {
        const Op *op = block->ops.at[i];
        if (op->role == OP_DECLARES)
            continue;
        add_op(g, op);
        /* A stack machine's instructions have no operands to join them, only their order. */
        if (i && block->vars.n == 0 && op->inputs.n + op->outputs.n == 0) {
            begin_edge(g, block->ops.at[i - 1], op);
            buf_puts(&g->edges, ";\n");
        }
    }
    add_ends(g, block, true);
}

void graph_print(Buf *out, const Model *model)
{
    dot_begin(out);
    for (size_t p = 0; p < model->programs.n; p++) {
        Grapher g = {.out = out,
                     .edges.arena = out->arena,
                     .arena = out->arena,
                     .program = model->programs.at[p],
                     .number = p};
        if (p) {
            buf_printf(out, "  subgraph cluster_%zu {\n  label=\"", p);
            dot_text(out, g.program->name);
            buf_puts(out, "\";\n");
        }
        for (size_t b = 0; b < g.program->blocks.n; b++) {
            const Block *block = g.program->blocks.at[b];
            if (b == 0 && (block->extras.n == 0 || fields_get(&block->extras, "feeds")))
                add_block(&g, block);
            else if (!block->owner)
                add_cluster(&g, block);
        }
        buf_puts(out, p ? "  }\n" : "");
        buf_str(out, buf_view(&g.edges));
    }
    buf_puts(out, "}\n");
}
