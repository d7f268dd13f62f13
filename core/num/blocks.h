/* ggml's block types. Both directions give ggml's own bits. No pointer need be aligned. */
#ifndef CKPTFS_BLOCKS_H
#define CKPTFS_BLOCKS_H

#include "core/num/dtype.h"

/* Turns `n` blocks of a type that has values into float32. */
void blocks_decode(DType dtype, const uint8_t *blocks, void *singles, size_t n);

/* The sixteen values that a code of mxfp4 or nvfp4 stands for, doubled so that they are integers.
 */
extern const int8_t fp4_doubled[16];
/* Half of the power of two that the first byte of an mxfp4 block stands for. */
float mxfp4_scale(uint8_t exponent);

/* tq1_0 has three runs of bytes. Digit d of a run's byte j is of the element `first + d * n + j`.
 */
typedef struct {
    unsigned at, n, digits, first;
} TritRun;
extern const TritRun trit_runs[3];

#endif
