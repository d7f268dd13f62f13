/* A hash table in an arena, from bytes to a pointer. Empty when zeroed. Keys are borrowed. */
#ifndef CKPTFS_MAP_H
#define CKPTFS_MAP_H

#include "core/base/arena.h"

typedef struct {
    struct MapEntry *entries;
    size_t n, cap;
} Map;

/* NULL if the key is absent. */
void *map_get(const Map *map, Str key);
/* Where the key's value is kept, which holds NULL for a new key. Good until the next call. */
void **map_slot(Arena *arena, Map *map, Str key);
/* Makes room for `n` keys in all. */
void map_reserve(Arena *arena, Map *map, size_t n);

/* Like map_get() and map_slot(), with an address as the key. */
void *map_get_by_address(const Map *map, const void *address);
void map_put_by_address(Arena *arena, Map *map, const void *address, const void *value);

/* Differs from one process to the next, so that no file can be made of colliding names. */
uint64_t map_hash(Str key);

#endif
