/* Finding what a mistyped name was meant as. */
#ifndef CKPTFS_NEAREST_H
#define CKPTFS_NEAREST_H

#include "core/base/buf.h"

/* How many letters must be added, dropped, changed or swapped to make one text of the other, in any
 * letter case. Only the first 128 bytes of each count. */
size_t text_distance(Str a, Str b);

enum { MOST_NEAREST = 3 };

/* The offered names that are nearest to a typed one. Set `arena` and `typed`, and zero the rest. */
typedef struct {
    Arena *arena;
    Str typed;
    Str names[MOST_NEAREST];
    size_t n, distance;
} Nearest;

/* Keeps a copy of `name` if it is among the nearest. A name that is far off is passed over, unless
 * it contains the typed one. */
void nearest_offer(Nearest *nearest, Str name);
/* "; did you mean 'a' or 'b'?", or "" if no name was near. */
const char *nearest_hint(const Nearest *nearest);

#endif
