/* FlatBuffers: a reader that checks every offset, and a builder.
 *
 * Positions are offsets in the file, and 0 stands for whatever is absent. After its first failure
 * a reader gives only zeros, so a caller checks `rc` where it matters. */
#ifndef CKPTFS_FLAT_H
#define CKPTFS_FLAT_H

#include "core/base/ranges.h"
#include "core/blob/reader.h"

typedef struct {
    Reader reader;
    Arena *arena;
    Ranges data; /* bytes that may be patched, so that reading them as structure is a failure */
    int rc;
    Err *err;
} Flat;

typedef struct {
    uint64_t at, n;
} FlatVector;

uint64_t flat_read(Flat *flat, uint64_t at, size_t width);
/* What the offset at `at` points to. */
uint64_t flat_follow(Flat *flat, uint64_t at);
/* Where a table's field is. */
uint64_t flat_field(Flat *flat, uint64_t table, unsigned field);

uint64_t flat_scalar(Flat *flat, uint64_t table, unsigned field, size_t width);
uint64_t flat_table(Flat *flat, uint64_t table, unsigned field);
FlatVector flat_vector(Flat *flat, uint64_t table, unsigned field, size_t element_size);
/* An element of a vector of tables or strings. An index past its end is a failure. */
uint64_t flat_element(Flat *flat, FlatVector vector, uint64_t index);
/* The string at `at`, copied into the reader's arena. */
Str flat_string(Flat *flat, uint64_t at);

/* The builder goes from the root outwards. Each flat_put function appends a thing and points the
 * offset at `slot` to it. */

/* A table whose fields are all four bytes wide and zero, with those in `absent` (a bit for each)
 * left out. Returns where field 0 is; field n is 4n further on. */
size_t flat_put_table(Buf *out, size_t slot, unsigned fields, unsigned absent);
/* A vector of `n` four-byte elements, all zero. Returns where the first is. */
size_t flat_put_vector(Buf *out, size_t slot, size_t n);
void flat_put_string(Buf *out, size_t slot, Str text);

static inline void flat_set(Buf *out, size_t slot, uint64_t value)
{
    store_le(out->at + slot, value, 4);
}

#endif
