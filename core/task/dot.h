/* The pieces of Graphviz text that both kinds of drawing use. The buffers have an arena. */
#ifndef CKPTFS_TASK_DOT_H
#define CKPTFS_TASK_DOT_H

#include "core/model/program.h"

/* How many of an op's stored tensors its label names. */
enum { MOST_FOLDED = 6 };

#define COLOUR_OF_END "#d5e8d4"
#define COLOUR_OF_BLOCKS "#ffe6cc"
#define COLOUR_OF_WEIGHTS "#dae8fc"

/* Opens the graph, and sets its style. */
void dot_begin(Buf *out);
/* Appends a name from a file, cut short, for use within quotes. */
void dot_text(Buf *out, Str text);
/* Appends `before` and a declared shape, or nothing if there is none. The variable may be NULL. */
void dot_shape(Buf *out, const Var *var, const char *before);

#endif
