/* A tensor as text: a line for each element, with its index, a colon and its value. The lines are
 * all of one width, so the size is known and any offset can be read without looking at the rest.
 * A packed tensor shows its values, or its bytes if it has no values. */
#ifndef CKPTFS_LINES_H
#define CKPTFS_LINES_H

#include "core/num/packed.h"

/* The blob of a tensor's text. It may live on the stack. */
typedef struct {
    Blob blob;
    Blob *bytes;
    DType dtype;
    size_t width; /* of a line */
    Unpacked unpacked;
} LinesFile;

void lines_file_init(LinesFile *file, Blob *bytes, const Layout *layout);

/* Reads text into `out`. The text must have as many elements as `old`, either all with an index or
 * all without. An element whose value is the same keeps its bits. Fails with EINVAL, naming the
 * line. */
int lines_import(Blob *text, Blob *old, const Layout *layout, Stage *out, Err *err);
/* Checks only that the dtype can hold each value in `text`, which is whole lines. */
int lines_check(Str text, DType dtype, Err *err);

#endif
