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
    bool shared; /* something else in the pickle refers to the payload too */
} NumpyArray;

/* Describes an array of numbers in `out`. Returns false for any other node. */
bool numpy_array(const Pk *node, NumpyArray *out);
/* Whether a node is an array of numbers and of no subclass, so that a new array can be made like
 * it. */
bool numpy_is_plain_array(const Pk *node);
/* The payload of an array that holds neither numbers of a known type, nor text, nor objects. NULL
 * for any other node. */
Pk *numpy_other_array(const Pk *node);
bool numpy_same_layout(const NumpyArray *a, const NumpyArray *b);
/* The array's bytes as they are stored, made in `arena`. */
int numpy_bytes(Arena *arena, const NumpyArray *array, Blob **out, Err *err);

/* Gives an array other stored bytes of the same length. */
void numpy_set_bytes(Pickle *pickle, Pk *node, Blob *bytes);
/* Makes `node` an array in C order, spelled as the array `like` is. `like` may be NULL. */
void numpy_set_array(Pickle *pickle, Pk *node, const Pk *like, DType dtype, Shape shape,
                     Blob *bytes);

/* Gives a scalar's dtype and little-endian element, and returns 1. Returns 0 for any other node. */
int numpy_scalar(Pickle *pickle, const Pk *node, DType *dtype, char element[16], Err *err);
/* A scalar of the same type as `like`. */
Pk *numpy_new_scalar(Pickle *pickle, const Pk *like, const char *element);

#endif
