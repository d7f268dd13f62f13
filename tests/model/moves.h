/* The operations that a step may be. */
#ifndef CKPTFS_TEST_MOVES_H
#define CKPTFS_TEST_MOVES_H

#include "tests/model/step.h"

typedef struct {
    void (*make)(Step *s);
    unsigned weight;
} Move;

/* Each of these lists is a file moves_NAME.c, and ends with a move of no weight. */
extern const Move moves_names[], moves_content[], moves_mount[];

#endif
