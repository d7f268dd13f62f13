/* Converting elements from one dtype to another. */
#ifndef CKPTFS_CAST_H
#define CKPTFS_CAST_H

#include "core/blob/blob.h"
#include "core/num/dtype.h"

typedef enum {
    ROUND_ONCE,
    ROUND_AS_TORCH, /* float64 goes to the narrow types by way of float32 */
} Rounding;

/* A blob of the elements of another, converted as they are read. A read fails with ERANGE, naming
 * the element, at a value that the new dtype cannot hold. It may live on the stack. */
typedef struct {
    Blob blob;
    Blob *base;
    DType from, to;
    Rounding rounding;
} Cast;

/* Fails if either dtype is packed. */
int cast_init(Cast *cast, Blob *base, DType from, DType to, Rounding rounding, Err *err);
/* Reads the whole cast, to find a value that the new dtype cannot hold. */
int cast_check(Cast *cast, Err *err);

/* Gives each of `n` elements of `fresh` the bits that it has in `old`, where both are NaN or both
 * are true. Those values have several spellings in bits. */
void cast_keep_bits(DType dtype, void *fresh, const void *old, size_t n);

#endif
