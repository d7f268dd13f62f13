/* What a tensor is for, as far as its name, its size and its neighbours tell. Below an arena guard.
 */
#ifndef CKPTFS_PURPOSE_H
#define CKPTFS_PURPOSE_H

#include "core/model/model.h"

typedef enum {
    PURPOSE_WEIGHT,  /* or anything else that is none of the following */
    PURPOSE_COUNTER, /* a count of steps, or a power that stands for one */
    PURPOSE_SCALE,   /* what quantized weights are multiplied by */
    PURPOSE_SCORE,   /* one number that is kept beside the weights, such as the best loss so far */
} Purpose;

/* By tensor index. */
const Purpose *purposes_find(Arena *arena, const Model *model);

#endif
