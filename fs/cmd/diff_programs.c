#include "fs/cmd/diff_programs.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "fs/cmd/cmd.h"

static const ChangeKind kinds[] = {
    [OP_ADDED] = ADDED, [OP_REMOVED] = REMOVED, [OP_RENAMED] = RENAMED, [OP_CHANGED] = CHANGED};

static void print_lines(Buf *out, LineChanges lines)
{
    bool coloured = wants_colour();
    buf_puts(out, lines.n ? "program:\n" : "");
    for (size_t i = 0; i < lines.n; i++) {
        const LineChange *line = &lines.at[i];
        buf_printf(out, "%s%c ",
                   !coloured     ? ""
                   : line->added ? "\033[" GREEN "m"
                                 : "\033[" RED "m",
                   line->added ? '+' : '-');
        text_escape(out, text_trim(line->text));
        buf_puts(out, coloured ? "\033[0m\n" : "\n");
    }
}

static void print_ops(Buf *out, OpChanges ops)
{
    Table table = {.arena = out->arena, .right = "lll"};
    EACH (const OpChange, c, ops) {
        table_row(&table, c->kind == OP_ADDED ? GREEN : c->kind == OP_REMOVED ? RED : YELLOW);
        table_cell(&table, "%s", change_words[kinds[c->kind]]);
        table_cell(&table, "%s", c->path);
        table_cell(&table, "%s%s%s", c->a ? c->a : "", c->a && c->b ? " -> " : "",
                   c->b ? c->b : "");
    }
    table_print(&table, out);
}

void programs_print_text(Buf *out, const ModelDiff *diff, bool by_ops)
{
    if (by_ops)
        print_ops(out, diff->ops);
    print_lines(out, by_ops && diff->ops.n ? diff->source : diff->program);
}

static void json_member(Buf *out, const char *key, const char *text)
{
    if (!text)
        return;
    buf_printf(out, ", \"%s\": ", key);
    json_quote(out, str(text));
}

void programs_print_json(Buf *out, const ModelDiff *diff)
{
    buf_puts(out, "\"program\": [");
    for (size_t i = 0; i < diff->program.n; i++) {
        buf_printf(out, "%s\n  {\"change\": \"%s\", \"line\": ", i ? "," : "",
                   change_words[diff->program.at[i].added ? ADDED : REMOVED]);
        json_quote(out, text_trim(diff->program.at[i].text));
        buf_byte(out, '}');
    }
    buf_puts(out, diff->ops.n ? "\n], \"ops\": [" : "");
    EACH (const OpChange, c, diff->ops) {
        buf_printf(out, "%s\n  {\"change\": \"%s\"", c == diff->ops.at ? "" : ",",
                   change_words[kinds[c->kind]]);
        json_member(out, "path", c->path);
        json_member(out, "old_path", c->old_path);
        json_member(out, "a", c->a);
        json_member(out, "b", c->b);
        buf_byte(out, '}');
    }
    buf_puts(out, "\n]");
}
