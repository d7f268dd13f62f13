/* Between the bytes of a packed tensor and its values, for the types that have a Packing. */
#ifndef CKPTFS_PACKED_H
#define CKPTFS_PACKED_H

#include "core/blob/stage.h"
#include "core/num/dtype.h"

/* The blob of a packed tensor's values. It may live on the stack. */
typedef struct {
    Blob blob;
    Blob *base;
    DType dtype;
} Unpacked;

/* Gives the values of a packed tensor as a blob that is made in `room`, and sets the layout's dtype
 * to that of the values. A tensor that is not packed, or whose type has no formula, is given as it
 * is. */
Blob *unpack(Unpacked *room, Blob *bytes, Layout *layout);

/* Packs values of the type dtype_unpacked(dtype) into `out` as `dtype`. `old` is NULL, or the bytes
 * that they replace. A group whose values are the same keeps its old bytes. Fails with EINVAL,
 * naming the element, where the dtype cannot take a value. */
int pack(DType dtype, Blob *values, Blob *old, Stage *out, Err *err);

#endif
