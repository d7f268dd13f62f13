/* NumPy's .npy files. */
#ifndef CKPTFS_NPY_H
#define CKPTFS_NPY_H

#include "core/blob/stage.h"
#include "core/model/tensor.h"
#include "core/num/cast.h"
#include "core/num/packed.h"

/* A tensor as a .npy file. Floats that NumPy lacks are widened, and quantized values show as their
 * integers. A packed tensor shows its values, or a row of its bytes if it has no values. The struct
 * may live on the stack. */
typedef struct {
    Blob blob;
    Unpacked unpacked;
    Cast data;
    size_t header_size;
    char header[1024];
} NpyFile;

void npy_file_init(NpyFile *file, Blob *bytes, const Layout *stored);

bool npy_recognizes(Str head);
/* Sets the dtype, shape, strides, flags, offset and extent of the array that a file starts with,
 * in the arena. Fails with EINVAL if its elements are not numbers. The file may be too short. */
int npy_read_header(Arena *arena, Blob *file, Tensor *out, Err *err);
/* Format.holds, for anything that stores NumPy's arrays. */
int npy_holds(const Tensor *old, DType dtype, Shape shape, Err *err);

/* Reads a file into `out`, as elements in C order. `layout` has the dtype that they are to be
 * converted to, or DT_NONE for the file's own, and gets the file's shape. `old` is NULL, or the
 * elements that they replace, of the shape that `layout` had. Fails with EINVAL. */
int npy_import(Blob *file, Blob *old, Layout *layout, Stage *out, Err *err);

#endif
