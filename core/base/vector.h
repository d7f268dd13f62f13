/* Loops that the compiler turns into vector instructions, for the processor that runs them. */
#ifndef CKPTFS_VECTOR_H
#define CKPTFS_VECTOR_H

/* Sums are kept in this many lanes and added up in one order, so every processor gives the same
 * bits. */
enum { LANES = 8 };

/* A sanitizer's runtime is not ready yet when the loader picks among clones. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && \
    !defined(__SANITIZE_THREAD__) && !defined(CKPTFS_PORTABLE)
#define VECTORIZED __attribute__((target_clones("avx2", "default"), optimize("O3")))
#else
#define VECTORIZED
#endif

static inline double lanes_sum(const double lanes[LANES])
{
    double sum = 0;
    for (int i = 0; i < LANES; i++)
        sum += lanes[i];
    return sum;
}

#endif
