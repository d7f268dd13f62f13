/* A tensor's statistics, in one pass and in double precision.
 *
 * The first five are of its finite elements, and NaN if it has none (l2 is then 0). A complex
 * element counts as its magnitude. A packed tensor with no values has only its hash. */
#ifndef CKPTFS_STATS_H
#define CKPTFS_STATS_H

#include "core/blob/blob.h"
#include "core/num/dtype.h"

typedef struct {
    double min, max, mean, std, l2; /* std is the population's, as NumPy's is */
    uint64_t zeros, nan, inf;
    uint64_t xxh3; /* of its raw bytes */
} Stats;

int stats_compute(Blob *bytes, const Layout *layout, Stats *out, Err *err);
/* Counts the finite elements, of which there are some, in bins of one width from the least to the
 * greatest. */
int stats_histogram(Blob *bytes, DType dtype, const Stats *stats, uint64_t *counts, size_t bins,
                    Err *err);
/* Where a bin starts, or for the one past the last, where that ends. */
double stats_edge(const Stats *stats, size_t bin, size_t bins);
/* Appends the key=value lines of a .stats file. */
void stats_print(Buf *out, const Stats *stats);

#endif
