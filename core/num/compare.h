/* Comparing every element of two tensors with the same number of elements, in double precision. */
#ifndef CKPTFS_COMPARE_H
#define CKPTFS_COMPARE_H

#include "core/blob/blob.h"
#include "core/num/dtype.h"

/* With `given`, a and b are equal where |a - b| <= atol + rtol * |b|, or both are NaN. Without it,
 * they are equal where their bits are, or across dtypes, where their values are. */
typedef struct {
    bool given;
    double rtol, atol;
} Tolerance;

typedef struct {
    Blob *bytes;
    DType dtype;
} Operand;

/* `abs` is the largest |a - b|, and `rel` the largest |a - b| / |b|. Both are infinite where just
 * one of a and b is NaN or infinite. The cosine is of the elements that are finite on both
 * sides. */
typedef struct {
    uint64_t count, differing;
    double abs, rel;
    uint64_t abs_at, rel_at; /* the first elements with those errors */
    double cosine;
    double rel_l2; /* the norm of the errors over that of a */
} Difference;

/* Whether elements of these two types can be set side by side. Packed ones compare as bytes. */
bool compare_possible(DType a, DType b);
/* 1 if no element differs, else 0. Stops at the first that does. */
int compare_equal(Operand a, Operand b, const Tolerance *tolerance, Err *err);
int compare_fully(Operand a, Operand b, const Tolerance *tolerance, Difference *out, Err *err);

#endif
