#include "core/blob/meter.h"

typedef struct {
    Blob blob;
    Blob *base;
    Meter meter;
} Metered;

static int metered_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    const Metered *m = (Metered *)blob;
    TRY(m->meter(len, err));
    return blob_read(m->base, to, len, off, err);
}

static void metered_will_read(Span span)
{
    blob_will_read((Span){((Metered *)span.blob)->base, span.off, span.len});
}

Blob *blob_metered(Arena *arena, Blob *blob, Meter meter)
{
    static const BlobOps ops = {.read = metered_read, .will_read = metered_will_read};
    return meter ? arena_copy(arena, &(Metered){{&ops, blob->size}, blob, meter}, sizeof(Metered))
                 : blob;
}
