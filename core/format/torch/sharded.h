/* Where in a whole tensor the pieces of a pickled DTensor or ShardedTensor lie. */
#ifndef CKPTFS_TORCH_SHARDED_H
#define CKPTFS_TORCH_SHARDED_H

#include "core/format/torch/rank_file.h"

typedef struct {
    const Tensor *tensor;
    const int64_t *start;
} LocalPiece;

/* What one rank has of a tensor. */
typedef struct {
    DType dtype;
    Shape shape;
    VEC(LocalPiece) pieces;
} Sharded;

bool sharded_recognizes(Pk *node);
/* The node must be one that sharded_recognizes() accepts. The result is made in `arena`. */
int sharded_read(Arena *arena, RankArchive *rank, Pk *node, Sharded **out, Err *err);

#endif
