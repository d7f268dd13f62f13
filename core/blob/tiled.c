#include "core/blob/tiled.h"

#include "core/blob/source.h"

enum { TILE = 16 << 20, TILES = 4 };

typedef struct {
    Blob blob;
    Blob *base;
    uint64_t serial; /* never used twice, as an address may be */
} Tiled;

static struct Tile {
    uint64_t serial, off, generation;
    char bytes[TILE];
} tiles[TILES];
static pthread_mutex_t locks[TILES] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                       PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

static int fill(struct Tile *tile, const Tiled *t, uint64_t off, Err *err)
{
    uint64_t generation = source_generation();
    if (tile->serial == t->serial && tile->off == off && tile->generation == generation)
        return 0;
    tile->serial = 0;
    TRY(blob_read(t->base, tile->bytes, MIN(t->blob.size - off, (uint64_t)TILE), off, err));
    tile->serial = t->serial;
    tile->off = off;
    tile->generation = generation;
    return 0;
}

static int tiled_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    /* A tile that is filled from another tiled blob would wait for its own lock. */
    static _Thread_local bool is_filling;
    const Tiled *t = (Tiled *)blob;
    int rc = 0;
    if (is_filling)
        return blob_read(t->base, to, len, off, err);
    is_filling = true;
    for (size_t done = 0, n; done < len && rc == 0; done += n) {
        size_t skip = (off + done) % TILE, slot = (t->serial + 2 * ((off + done) / TILE)) % TILES;
        n = MIN(len - done, TILE - skip);
        pthread_mutex_lock(&locks[slot]);
        if ((rc = fill(&tiles[slot], t, off + done - skip, err)) == 0)
            memcpy((char *)to + done, tiles[slot].bytes + skip, n);
        pthread_mutex_unlock(&locks[slot]);
    }
    is_filling = false;
    return rc;
}

static void tiled_will_read(Span span)
{
    blob_will_read((Span){((Tiled *)span.blob)->base, span.off, span.len});
}

Blob *blob_tiled(Arena *arena, Blob *base)
{
    static const BlobOps ops = {.read = tiled_read, .will_read = tiled_will_read};
    static _Atomic uint64_t serials;
    return arena_copy(arena, &(Tiled){{&ops, base->size}, base, ++serials}, sizeof(Tiled));
}
