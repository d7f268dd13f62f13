/* A tensor as text: a line for each element, with its index, a colon and its value. The lines are
 * all of one width, so the size is known and any offset can be read without looking at the rest.
 * A packed tensor is its values, or if it has none its bytes. */
#ifndef CKPTFS_LINES_H
#define CKPTFS_LINES_H

#include "core/num/packed.h"

/* It may live on the stack. */
typedef struct {
    Blob blob;
    Blob *bytes;
    DType dtype;
    size_t width; /* of a line */
    Unpacked unpacked;
} LinesFile;

void lines_file_init(LinesFile *file, Blob *bytes, const Layout *layout);

/* Reads text into `out`: as many elements as `old` has, every one with its index or none with any.
 * An element whose value is the same keeps its bits. Fails with EINVAL, naming the line. */
int lines_import(Blob *text, Blob *old, const Layout *layout, Stage *out, Err *err);
/* Checks only that each value in some whole lines is one of the dtype. */
int lines_check(Str text, DType dtype, Err *err);

#endif
