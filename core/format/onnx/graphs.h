/* An ONNX model's graphs and functions as programs, and the list of the tensors that they store.
 *
 * A block's `own` is its Ox__Graph, an op's its Ox__Node, an attribute's its Ox__Attr, and an
 * input's its name in the node. A function is a program, whose first block has a graph that is made
 * for it. */
#ifndef CKPTFS_ONNX_GRAPHS_H
#define CKPTFS_ONNX_GRAPHS_H

#include "core/format/extents.h"
#include "core/format/onnx/wire.h"

/* A variable's `own`. */
typedef struct {
    VEC(Ox__Declaration *) declarations;
    size_t stores; /* how many tensors give it a value */
} OnnxVar;

typedef enum {
    HELD_AS_VARIABLE, /* an initializer, or the value of a Constant */
    HELD_AS_ATTRIBUTE,
    HELD_AS_PART /* of the sparse tensor that comes before it in the list */
} Holding;

typedef struct {
    Extent extent; /* in a file of external data; first, so that it can be cast to its Weight */
    Holding holding;
    Str name;
    Block *block;
    Op *op;             /* the op whose attribute it is, or NULL */
    Var *var;           /* only if it is held as a variable */
    Ox__Tensor *tensor; /* NULL for a sparse tensor */
    Ox__Sparse *sparse; /* NULL for a dense tensor */
    Ox__Node *constant;
    Item *item; /* in the model that is loaded, unless it is not shown */
} Weight;

typedef struct {
    VEC(Program *) programs;
    VEC(Weight) weights;
    bool has_more; /* it has graphs for training, or as a function's default, which are not shown */
} OnnxGraphs;

/* The same file always gives the same lists. They borrow its messages. */
int onnx_graphs(Arena *arena, const OnnxFile *file, OnnxGraphs *out, Err *err);

#endif
