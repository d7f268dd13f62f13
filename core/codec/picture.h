/* A tensor as a PNG file: a heat map with the first axis down, and the rest across. */
#ifndef CKPTFS_PICTURE_H
#define CKPTFS_PICTURE_H

#include "core/blob/blob.h"
#include "core/num/dtype.h"

/* The file is padded to a size that the layout alone decides, so that listing a folder of pictures
 * reads no tensor. `size` is that of the tensor's bytes. */
uint64_t picture_size(const Layout *layout, uint64_t size);
/* Appends the file, in one pass over the values. It uses no arena. */
int picture_print(Blob *values, const Layout *layout, Buf *out, Err *err);

#endif
