#include "core/task/diff_program.h"

#include "core/base/text.h"

static void describe_vars(Buf *text, const Block *block)
{
    StrVec lines = {0};
    for (size_t i = 0; i < block->vars.n; i++) {
        const Var *var = block->vars.at[i];
        Buf line = {.arena = text->arena};
        if (!var->shape.value.type && !var->dtype.value.type && !var->type.typed)
            continue;
        buf_puts(&line, "var ");
        text_escape(&line, var->name);
        buf_printf(&line, ": %s\n",
                   var->type.typed ? var->type.value.text.at : var_layout_text(var).at);
        PUSH(text->arena, &lines, buf_view(&line));
    }
    strvec_sort(&lines);
    for (size_t i = 0; i < lines.n; i++)
        buf_str(text, lines.at[i]);
}

/* Every program's ops, declarations and source, a line each. */
static StrVec describe_programs(Arena *arena, const Model *model, ProgramParts parts)
{
    Buf text = {.arena = arena};
    StrVec lines = {0};
    for (size_t p = 0; p < model->programs.n; p++) {
        const Program *program = model->programs.at[p];
        if (p && parts == WHOLE_PROGRAMS)
            buf_printf(&text, "function %.*s:\n", STR_WHOLE(program->name));
        if (parts == WHOLE_PROGRAMS)
            program_listing(&text, program);
        for (size_t b = 0; parts == WHOLE_PROGRAMS && b < program->blocks.n; b++)
            describe_vars(&text, program->blocks.at[b]);
        EACH (const Field, detail, program->details) {
            buf_printf(&text, "%.*s: ", STR_WHOLE(detail->name));
            value_print(&text, &detail->value);
        }
        for (size_t i = 0; i < program->code.n; i++)
            value_print(&text, &program->code.at[i].value);
    }
    for (Str rest = buf_view(&text), line; (line = text_token(&rest, "\n")).n;)
        PUSH(arena, &lines, line);
    return lines;
}

/* Walks both sides in step. A line is taken as removed or added if the rest of the other side lacks
 * it, and as moved if each side has the other's line further on. */
static void diff_lines(Arena *arena, StrVec a, StrVec b, LineChanges *out)
{
    typedef struct {
        size_t left[2];
    } Count;
    const StrVec *sides[] = {&a, &b};
    Map counts = {0};
    size_t next[2] = {0};
    for (size_t s = 0; s < 2; s++) {
        for (size_t i = 0; i < sides[s]->n; i++) {
            Count **count = (Count **)map_slot(arena, &counts, sides[s]->at[i]);
            *count = *count ? *count : NEW(arena, Count);
            (*count)->left[s]++;
        }
    }
    while (next[0] < a.n || next[1] < b.n) {
        Count *x = next[0] < a.n ? map_get(&counts, a.at[next[0]]) : NULL,
              *y = next[1] < b.n ? map_get(&counts, b.at[next[1]]) : NULL;
        bool added = !x || (y && x != y && x->left[1] >= x->left[0] && y->left[0] < y->left[1]);
        if (x != y)
            PUSH(arena, out, (LineChange){added, sides[added]->at[next[added]]});
        if (x && !added) {
            x->left[0]--;
            next[0]++;
        }
        if (y && (added || x == y)) {
            y->left[1]--;
            next[1]++;
        }
    }
}

LineChanges diff_programs(Arena *arena, const Model *a, const Model *b, ProgramParts parts)
{
    LineChanges changes = {0};
    diff_lines(arena, describe_programs(arena, a, parts), describe_programs(arena, b, parts),
               &changes);
    return changes;
}
