/* NumPy's arrays and scalars, as pickles hold them. */
#ifndef CKPTFS_NUMPY_H
#define CKPTFS_NUMPY_H

#include "core/num/dtype.h"
#include "core/pickle/pickle.h"

typedef struct {
    Layout layout;
    bool swapped;
    int64_t strides[MOST_DIMENSIONS];
    Pk *payload; /* bytes, or in protocol 2 the string that spells them */
    bool shared; /* the payload is something else's too */
} NumpyArray;

/* False for anything but an array of numbers. */
bool numpy_array(const Pk *node, NumpyArray *out);
/* The same, and false for a subclass too, which a new array should not be made like. */
bool numpy_is_plain_array(const Pk *node);
/* The payload of an array that holds neither numbers of a known type, nor text, nor objects. NULL
 * for any other node. */
Pk *numpy_other_array(const Pk *node);
bool numpy_same_layout(const NumpyArray *a, const NumpyArray *b);
/* The array's bytes as they are stored, made in `arena`. */
int numpy_bytes(Arena *arena, const NumpyArray *array, Blob **out, Err *err);

/* Gives an array other stored bytes of the same length. */
void numpy_set_bytes(Pickle *pickle, Pk *node, Blob *bytes);
/* Makes `node` an array in C order, spelled as the array `like` is if that is not NULL. */
void numpy_set_array(Pickle *pickle, Pk *node, const Pk *like, DType dtype, Shape shape,
                     Blob *bytes);

/* 1 with the dtype and the little-endian element of a scalar, or 0 if it is none. */
int numpy_scalar(Pickle *pickle, const Pk *node, DType *dtype, char element[16], Err *err);
/* A scalar of the same type as `like`. */
Pk *numpy_new_scalar(Pickle *pickle, const Pk *like, const char *element);

#endif
