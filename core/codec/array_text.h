/* An array as NumPy's print() gives it, with the middle of a large one left out. */
#ifndef CKPTFS_ARRAY_TEXT_H
#define CKPTFS_ARRAY_TEXT_H

#include "core/blob/blob.h"
#include "core/num/dtype.h"

/* Appends the text and a newline, and reads only the elements that it shows. The elements are as a
 * .npy file would have them. Call it below the guard of `out`'s arena. */
int array_print(Blob *values, const Layout *layout, Buf *out, Err *err);

#endif
