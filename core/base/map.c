#include "core/base/map.h"

#include <xxhash.h>

struct MapEntry {
    Str key;
    void *value;
};

uint64_t map_hash(Str key)
{
    static const char seed;
    return XXH3_64bits_withSeed(key.at, key.n, (uintptr_t)&seed);
}

static struct MapEntry *find(const Map *map, Str key)
{
    for (size_t i = map_hash(key);; i++) {
        struct MapEntry *entry = &map->entries[i & (map->cap - 1)];
        if (!entry->key.at || str_eq(entry->key, key))
            return entry;
    }
}

void *map_get(const Map *map, Str key)
{
    return map->n ? find(map, key)->value : NULL;
}

void map_reserve(Arena *arena, Map *map, size_t n)
{
    Map larger = {.n = map->n, .cap = MAX(map->cap, (size_t)8)};
    while (4 * n > 3 * larger.cap)
        larger.cap *= 2;
    if (larger.cap == map->cap)
        return;
    larger.entries = NEW_ARRAY(arena, struct MapEntry, larger.cap);
    for (size_t i = 0; i < map->cap; i++)
        if (map->entries[i].key.at)
            *find(&larger, map->entries[i].key) = map->entries[i];
    *map = larger;
}

void **map_slot(Arena *arena, Map *map, Str key)
{
    if (4 * map->n >= 3 * map->cap)
        map_reserve(arena, map, map->n + 1);
    struct MapEntry *entry = find(map, key);
    if (!entry->key.at) {
        entry->key = key.at ? key : str("");
        map->n++;
    }
    return &entry->value;
}

void *map_get_by_address(const Map *map, const void *address)
{
    return map_get(map, (Str){(const char *)&address, sizeof address});
}

void map_put_by_address(Arena *arena, Map *map, const void *address, const void *value)
{
    Str key = {arena_copy(arena, (const void *)&address, sizeof address), sizeof address};
    *map_slot(arena, map, key) = (void *)value;
}
