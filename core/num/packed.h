/* Between the bytes of a packed tensor and its values, for the types that have a Packing. */
#ifndef CKPTFS_PACKED_H
#define CKPTFS_PACKED_H

#include "core/blob/stage.h"
#include "core/num/dtype.h"

/* It may live on the stack. */
typedef struct {
    Blob blob;
    Blob *base;
    DType dtype;
} Unpacked;

/* Gives the values of a packed tensor as a blob that is made in `room`, and sets the layout's dtype
 * to theirs. A tensor of any other type, or of one with no formula, is given as it is. */
Blob *unpack(Unpacked *room, Blob *bytes, Layout *layout);

/* The reverse: writes values of the type dtype_unpacked(dtype) to `out` as that dtype. `old` is
 * NULL, or the bytes that they replace. A group whose values are the same keeps its old bytes.
 * Fails with EINVAL, naming the element, where the dtype cannot take a value. */
int pack(DType dtype, Blob *values, Blob *old, Stage *out, Err *err);

#endif
