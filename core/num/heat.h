/* Reducing a matrix to a grid of cells, each with its worst element, and those to colours. */
#ifndef CKPTFS_HEAT_H
#define CKPTFS_HEAT_H

#include "core/blob/blob.h"
#include "core/num/dtype.h"

/* A shade lies within HEAT_LEVELS of HEAT_ZERO, or is HEAT_RING or HEAT_NOT_FINITE. */
enum { HEAT_LEVELS = 126, HEAT_ZERO = HEAT_LEVELS, HEAT_RING = 254, HEAT_NOT_FINITE = 255 };

typedef struct {
    DType dtype;            /* not packed */
    uint64_t rows, columns; /* of elements */
    size_t height, width;   /* of cells; at most `rows` and `columns` */
} HeatGrid;

/* Gives each cell, row by row, a shade. It uses no arena. */
int heat_compute(Blob *values, HeatGrid grid, uint8_t *shades, Err *err);

#endif
