/* A set of byte offsets, kept as sorted ranges that neither overlap nor touch. Empty when zeroed.
 */
#ifndef CKPTFS_RANGES_H
#define CKPTFS_RANGES_H

#include "core/base/err.h"
#include "core/base/str.h"

typedef struct {
    uint64_t start, end;
} Range;

typedef struct {
    Range *at;
    size_t n, cap;
} Ranges;

int ranges_add(Ranges *set, uint64_t start, uint64_t end, Err *err);
/* Drops every offset from `end` on. */
void ranges_clip(Ranges *set, uint64_t end);
/* The index of the first range that ends after `off`, or set->n. */
size_t ranges_seek(const Ranges *set, uint64_t off);
/* How many offsets of the set lie in [start, end). */
uint64_t ranges_count(const Ranges *set, uint64_t start, uint64_t end);
void ranges_free(Ranges *set);

/* For qsort(): orders ranges by their starts, and then by their ends. */
int range_compare(const void *a, const void *b);

#endif
