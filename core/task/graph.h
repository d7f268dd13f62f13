/* A model's programs as a Graphviz graph. Below an arena guard. */
#ifndef CKPTFS_GRAPH_H
#define CKPTFS_GRAPH_H

#include "core/model/model.h"

/* Ops are nodes, with their parameters folded into them, and sub-blocks are clusters. `out` must
 * grow in an arena. */
void graph_print(Buf *out, const Model *model);

#endif
