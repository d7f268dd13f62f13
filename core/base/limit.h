/* The limits that docs/limits.md states. Input past one is refused with EFBIG. */
#ifndef CKPTFS_LIMIT_H
#define CKPTFS_LIMIT_H

#include <stdint.h>

enum {
    MOST_DIMENSIONS = 32,
    MOST_ITEMS = 4000000,  /* tensors, values and folders in one checkpoint */
    MOST_NESTING = 100,    /* folders, lists and blocks within each other */
    MOST_CUTS = 1 << 25,   /* of a distributed checkpoint, counted once for each cut through them */
    MOST_KEPT = 1 << 30,   /* bytes that are kept unpacked, or copied from a server */
    MOST_LISTED = 1000000, /* names in one folder of a server */
    MOST_PICKLE_NODES = 1 << 26,
    MOST_PICKLE_MARKS = 10000,     /* containers that a pickle has open at once */
    MOST_ARRAY_ELEMENTS = 1 << 23, /* in all the keys of a GGUF file */
    LARGEST_HEADER = 100000000,    /* a safetensors or GGUF header, a shard index */
    LARGEST_PROGRAM = 1 << 28,
    LARGEST_TEXT_PICKLE = 1 << 30, /* a file with a pickle of protocol 0, which is read whole */
    LARGEST_VALUE = 1 << 24,       /* one file of meta/ or program/, as typed */
};
#define LARGEST_TENSOR ((uint64_t)1 << 46)

#endif
