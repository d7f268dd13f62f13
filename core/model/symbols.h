/* A declared shape whose dimensions may have names, as "batch,3,224,224" has.
 *
 * It is a Shape that symbols_new() has made, which keeps a symbol behind each dimension. A
 * dimension that has a name, or is left open, counts as -1. */
#ifndef CKPTFS_SYMBOLS_H
#define CKPTFS_SYMBOLS_H

#include "core/num/dtype.h"

typedef struct {
    enum { DIMENSION_NUMBER, DIMENSION_NAMED, DIMENSION_OPEN } kind;
    Str name;
} Symbol;

/* Makes a shape whose dimensions are all the number 0, for the caller to set. */
Shape symbols_new(Arena *arena, size_t rank);
void symbols_set(Shape shape, size_t axis, int64_t size, Symbol symbol);
Symbol symbols_get(Shape shape, size_t axis);
/* The two shapes must have the same rank. */
bool symbols_eq(Shape a, Shape b);

/* An open dimension is "?", and a name that could be taken for anything else is in JSON's quotes.
 */
void symbols_print(Buf *out, Shape shape);
int symbols_parse(Arena *arena, Str text, Shape *out, Err *err);

#endif
