/* The bytes that have been fetched, as blocks. When the cache is full, the oldest block goes. Its
 * owner keeps other threads out. */
#ifndef CKPTFS_REMOTE_CACHE_H
#define CKPTFS_REMOTE_CACHE_H

#include "core/base/str.h"

#include <sys/queue.h>

enum { BLOCK_SIZE = 1 << 16, CACHE_SIZE = 64 << 20 };

typedef struct Block Block;

/* The blocks of one file, in order. They never overlap. Empty when zeroed. */
typedef struct {
    Block **at;
    size_t n, cap;
} Blocks;

struct Block {
    TAILQ_ENTRY(Block) by_age;
    Blocks *file;
    uint64_t off;
    size_t len, room;
    bool was_read;
    char bytes[];
};

typedef struct {
    TAILQ_HEAD(, Block) by_age;
    size_t used;
} Cache;

void cache_init(Cache *cache);
/* Frees all blocks, but not the files' lists of them. */
void cache_free(Cache *cache);

/* An empty block that is in no file yet, for the caller to put or to drop. It takes its room in the
 * cache at once. NULL without memory. */
Block *cache_new_block(Cache *cache, uint64_t off, size_t room);
/* Frees a block that was never put. `block` may be NULL. */
void cache_drop(Cache *cache, Block *block);
/* Takes over the block, and drops those that it overlaps. False without memory. */
bool cache_put(Cache *cache, Blocks *file, Block *block);

/* The index of the first block that ends after `off`, or the count of blocks. */
size_t blocks_seek(const Blocks *file, uint64_t off);
/* The block that has this byte, or NULL. */
Block *blocks_find(const Blocks *file, uint64_t off);

#endif
