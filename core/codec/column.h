/* Numbers as NumPy prints them within an array: all of one width, with their points in line. */
#ifndef CKPTFS_COLUMN_H
#define CKPTFS_COLUMN_H

#include "core/num/dtype.h"

typedef struct {
    bool scientific;
    int left, right; /* the widths before the point and after it */
    int exponent;    /* how many digits that has */
} RealStyle;

typedef struct {
    DType dtype;
    int width;          /* of an integer */
    RealStyle parts[2]; /* the real one and the imaginary one */
} Column;

/* The dtype is not packed. */
Column column_fit(DType dtype, Str elements);
void column_print(const Column *column, const char *element, Buf *out);
/* One number by itself. */
void scalar_print(DType dtype, const char *element, Buf *out);

#endif
