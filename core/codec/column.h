/* Numbers as NumPy prints them within an array: all of one width, with their points in line. */
#ifndef CKPTFS_COLUMN_H
#define CKPTFS_COLUMN_H

#include "core/num/dtype.h"

typedef struct {
    bool scientific;
    int left, right; /* the widths before the point and after it */
    int exponent;    /* how many digits the exponent has */
} RealStyle;

typedef struct {
    DType dtype;
    int width;          /* of an integer */
    RealStyle parts[2]; /* the real part and the imaginary part */
} Column;

/* The column that fits all of `elements`. The dtype must not be packed. */
Column column_fit(DType dtype, Str elements);
void column_print(const Column *column, const char *element, Buf *out);
/* Prints a number that is in no array. */
void scalar_print(DType dtype, const char *element, Buf *out);

#endif
