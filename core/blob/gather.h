/* An array in C order, gathered as it is read from boxes that lie elsewhere. */
#ifndef CKPTFS_GATHER_H
#define CKPTFS_GATHER_H

#include "core/blob/blob.h"

typedef struct Box {
    const int64_t *start, *size; /* in elements, for each dimension */
    Span bytes;                  /* its elements, in its own C order */
    void *own;                   /* the caller's */
    struct Box *next_replica;    /* a result: a later box of the same place, which is never read */
} Box;

typedef VEC(Box) Boxes;

typedef struct {
    const int64_t *dim;
    size_t rank, width; /* the width is in bytes */
    Boxes boxes;
} Gathering;

/* Borrows the dimensions and the boxes. Fails with EBADMSG if a box leaves the array, two overlap
 * without being replicas, or an element is in none. The work of sorting the boxes is taken from
 * `budget`, and this fails with EFBIG when that is spent. */
int blob_gathered(Arena *arena, Gathering gathering, uint64_t *budget, Blob **out, Err *err);

/* Bytes that follow each other both in the array and in one box. */
typedef struct {
    const Box *box;
    uint64_t off, len; /* within the box */
} BoxRun;

/* The longest BoxRun that starts at byte `off` of a gathered blob. */
BoxRun gather_locate(const Blob *gathered, uint64_t off);

/* Adds the boxes that a stretch of a box's elements is made of, counted in the box's own C order.
 * The bytes of `box` are those of that stretch alone. */
void boxes_add_stretch(Arena *arena, Gathering *gathering, Box box, uint64_t first, uint64_t past);

#endif
