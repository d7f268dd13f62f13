/* Arrays that paddle.save cut into pieces, since protocols 2 and 3 cannot hold 4 GiB at once. The
 * graph has each as one array from when it is read until it is written. */
#ifndef CKPTFS_PADDLE_SLICES_H
#define CKPTFS_PADDLE_SLICES_H

#include "core/pickle/pickle.h"

#define SLICE_TABLE "UnpackBigParamInfor@@"

typedef struct {
    Pk *array, *payload; /* as they were joined */
    PkVec pieces;
    uint64_t piece_length; /* in elements */
} Joined;

typedef VEC(Joined) Slices;

/* Takes the pieces and their table out of the root. The joined bytes are made in `arena`. */
int slices_join(Arena *arena, Pickle *pickle, Slices *out, Err *err);
/* Cuts up again the arrays that were joined, and any others that Paddle would cut. */
int slices_split(Pickle *pickle, const Slices *slices, Err *err);

#endif
