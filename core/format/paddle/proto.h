/* Paddle's protobuf messages, and its codes for dtypes. */
#ifndef CKPTFS_PADDLE_PROTO_H
#define CKPTFS_PADDLE_PROTO_H

#include "core/codec/protobuf.h"
#include "core/num/dtype.h"

#include <program_desc.pb-c.h>

typedef struct {
    DType dtype;
    int code;        /* in protobuf */
    const char *tag; /* in PIR */
} PaddleType;

/* Every lookup gives a row whose dtype is DT_NONE if Paddle has no such type. */
const PaddleType *paddle_type(DType dtype);
const PaddleType *paddle_type_coded(int code);
const PaddleType *paddle_type_tagged(Str tag);
/* Whether Paddle can load such a tensor. */
int paddle_holds(DType dtype, Shape shape, Err *err);

void proto_set_layout(Arena *arena, Pd__Tensor *tensor, DType dtype, Shape shape);

#endif
