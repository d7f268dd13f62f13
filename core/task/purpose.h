/* What a tensor is for, as far as its name, its size and its neighbours tell. Below an arena guard.
 */
#ifndef CKPTFS_PURPOSE_H
#define CKPTFS_PURPOSE_H

#include "core/model/model.h"

typedef enum {
    PURPOSE_WEIGHT,  /* or anything else that is none of the following */
    PURPOSE_COUNTER, /* a count of steps, a power that stands for one, or a setting */
    PURPOSE_SCALE,   /* what quantized weights are multiplied by, or computed with */
    PURPOSE_BOUND,   /* the least or greatest value that an observer has seen, at first infinite */
    PURPOSE_MASK,    /* it is added to scores, and is infinite where they are to be left out */
    PURPOSE_SCORE,   /* one number that is kept beside the weights, such as the best loss so far */
} Purpose;

/* Gives each tensor's purpose, by tensor index. */
const Purpose *purposes_find(Arena *arena, const Model *model);

#endif
