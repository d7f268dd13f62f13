/* Making blocks of ggml's types, with the bits that its reference quantizers give. */
#ifndef CKPTFS_QUANTIZE_H
#define CKPTFS_QUANTIZE_H

#include "core/num/dtype.h"

/* The names of the types that quantize_block() takes, for messages. */
#define QUANTIZED_TYPES "q8_0, q5_1, q5_0, q4_1, q4_0, mxfp4, tq2_0, tq1_0 and q1_0"

bool quantize_takes(DType dtype);
/* Makes one block of finite values. False if they are too large for its scale. */
bool quantize_block(DType dtype, const float *values, uint8_t *block);

#endif
