#include "core/remote/cache.h"

#include <stdlib.h>

void cache_init(Cache *cache)
{
    TAILQ_INIT(&cache->by_age);
    cache->used = 0;
}

void cache_free(Cache *cache)
{
    for (Block *block = TAILQ_FIRST(&cache->by_age), *next; block; block = next) {
        next = TAILQ_NEXT(block, by_age);
        free(block);
    }
    cache_init(cache);
}

size_t blocks_seek(const Blocks *file, uint64_t off)
{
    size_t low = 0, high = file->n;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (file->at[middle]->off + file->at[middle]->len <= off)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

Block *blocks_find(const Blocks *file, uint64_t off)
{
    size_t i = blocks_seek(file, off);
    return i < file->n && file->at[i]->off <= off ? file->at[i] : NULL;
}

static Block *take_out(Cache *cache, Block *block)
{
    Blocks *file = block->file;
    size_t i = blocks_seek(file, block->off);
    memmove(file->at + i, file->at + i + 1, (--file->n - i) * sizeof(Block *));
    TAILQ_REMOVE(&cache->by_age, block, by_age);
    cache->used -= sizeof *block + block->room;
    return block;
}

/* Blocks are made by one thread and dropped by another, so using them again keeps the heap small.
 */
Block *cache_new_block(Cache *cache, uint64_t off, size_t room)
{
    Block *block = NULL;
    while (cache->used + room > CACHE_SIZE && !TAILQ_EMPTY(&cache->by_age)) {
        free(block);
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): take_out() has moved the queue's head */
        block = take_out(cache, TAILQ_FIRST(&cache->by_age));
    }
    if (!block || block->room != room) {
        free(block);
        block = malloc(sizeof *block + room);
    }
    if (block) {
        *block = (Block){.off = off, .room = room};
        cache->used += sizeof *block + room;
    }
    return block;
}

void cache_drop(Cache *cache, Block *block)
{
    cache->used -= block ? sizeof *block + block->room : 0;
    free(block);
}

bool cache_put(Cache *cache, Blocks *file, Block *block)
{
    size_t i = blocks_seek(file, block->off);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): take_out() has moved the next block here */
    while (i < file->n && file->at[i]->off < block->off + block->len)
        free(take_out(cache, file->at[i]));
    if (file->n == file->cap) {
        Block **more = reallocarray(file->at, 2 * file->cap + 4, sizeof(Block *));
        if (!more) {
            cache_drop(cache, block);
            return false;
        }
        file->at = more;
        file->cap = 2 * file->cap + 4;
    }
    memmove(file->at + i + 1, file->at + i, (file->n++ - i) * sizeof(Block *));
    file->at[i] = block;
    block->file = file;
    TAILQ_INSERT_TAIL(&cache->by_age, block, by_age);
    return true;
}
