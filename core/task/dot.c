#include "core/task/dot.h"

#include "core/base/text.h"

enum { LONGEST_LABEL = 60 };

void dot_begin(Buf *out)
{
    buf_puts(out, "digraph program {\n  compound=true; ranksep=0.3; fontname=\"sans-serif\";\n"
                  "  node [shape=box, style=\"rounded,filled\", fontname=\"sans-serif\", "
                  "fontsize=11, height=0.3];\n"
                  "  edge [fontname=\"sans-serif\", fontsize=9, color=gray40, fontcolor=gray30, "
                  "arrowsize=0.7];\n");
}

/* Within quotes, a backslash and an ampersand start escapes, and a quote ends it. */
void dot_text(Buf *out, Str text)
{
    Buf plain = {.arena = out->arena};
    text_escape(&plain, (Str){text.at, MIN(text.n, (size_t)LONGEST_LABEL)});
    for (const char *c = buf_text(&plain); *c; c++)
        buf_printf(out, *c == '&' ? "%camp;" : *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
    buf_puts(out, text.n > LONGEST_LABEL ? "..." : "");
}

void dot_shape(Buf *out, const Var *var, const char *before)
{
    Shape shape = var && var->shape.value.type == VALUE_SHAPE ? var->shape.value.shape : (Shape){0};
    for (size_t i = 0; i < MIN(shape.rank, (size_t)MOST_DIMENSIONS); i++)
        buf_printf(out, shape.dim[i] < 0 ? "%s?" : "%s%lld", i ? "×" : before,
                   (long long)shape.dim[i]);
}
