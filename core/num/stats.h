/* A tensor's statistics, in one pass and in double precision.
 *
 * min, max, mean, std and l2 are of its finite elements, and NaN if it has none (l2 is then 0). A
 * complex element counts as its magnitude. A packed tensor with no values has only its hash. */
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
/* Counts the finite elements in bins of one width, from the least to the greatest. There must be at
 * least one. */
int stats_histogram(Blob *bytes, DType dtype, const Stats *stats, uint64_t *counts, size_t bins,
                    Err *err);
/* Where a bin starts. With `bin` equal to `bins`, where the last bin ends. */
double stats_edge(const Stats *stats, size_t bin, size_t bins);
/* Appends the key=value lines of a .stats file. */
void stats_print(Buf *out, const Stats *stats);

#endif
