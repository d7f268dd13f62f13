#include "core/format/onnx/varints.h"

#include "core/blob/stage.h"
#include "core/format/onnx/wire.h"

#include <inttypes.h>
#include <pthread.h>

/* The index has one entry for each stretch of this many elements. */
enum { STRETCH = 4096 };

typedef struct {
    Blob blob;
    Blob *varints;
    size_t width;
    pthread_mutex_t lock; /* guards the rest, until it is indexed */
    bool indexed;
    uint64_t *starts; /* of each stretch, and then the end */
    uint64_t seen;
    unsigned length; /* of the varint in hand */
} Decoder;

static int index_chunk(void *decoder, void *bytes, size_t len, uint64_t at, Err *err)
{
    Decoder *d = decoder;
    uint64_t count = d->blob.size / d->width;
    for (size_t i = 0; i < len; i++) {
        if (d->seen == count || ++d->length > LONGEST_VARINT)
            return DAMAGED(err, "its data is not %" PRIu64 " numbers, as its shape says", count);
        if (((uint8_t *)bytes)[i] & 0x80)
            continue;
        d->length = 0;
        d->starts[d->seen++ / STRETCH + 1] = at + i + 1;
    }
    return 0;
}

static int need_index(Decoder *d, Err *err)
{
    int rc = 0;
    pthread_mutex_lock(&d->lock);
    if (!d->indexed) {
        d->seen = d->length = 0;
        rc = blob_scan(blob_whole(d->varints), index_chunk, d, err);
        if (rc == 0 && d->seen != d->blob.size / d->width)
            rc = DAMAGED(err,
                         "its data has only %" PRIu64 " numbers, which is less than its shape says",
                         d->seen);
        d->indexed = rc == 0;
    }
    pthread_mutex_unlock(&d->lock);
    return rc;
}

static int decode(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    Decoder *d = (Decoder *)blob;
    uint8_t varints[STRETCH * LONGEST_VARINT];
    char elements[STRETCH * sizeof(uint64_t)];
    TRY(need_index(d, err));
    for (size_t done = 0, n; done < len; done += n) {
        uint64_t stretch = (off + done) / (STRETCH * d->width),
                 skip = (off + done) % (STRETCH * d->width),
                 size = d->starts[stretch + 1] - d->starts[stretch], value = 0;
        TRY(blob_read(d->varints, varints, size, d->starts[stretch], err));
        for (size_t i = 0, k = 0, shift = 0; i < size && k < STRETCH; i++) {
            value |= (uint64_t)(varints[i] & 0x7f) << shift % 64;
            shift += 7;
            if (varints[i] & 0x80)
                continue;
            store_le(elements + k++ * d->width, value, d->width);
            value = shift = 0;
        }
        n = MIN(len - done, STRETCH * d->width - skip);
        memcpy((char *)to + done, elements + skip, n);
    }
    return 0;
}

Blob *varints_decoder(Arena *arena, Blob *varints, size_t width, uint64_t size)
{
    static const BlobOps ops = {.read = decode};
    Decoder *d = NEW(arena, Decoder);
    *d = (Decoder){.blob = {&ops, size},
                   .varints = varints,
                   .width = width,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .starts = NEW_ARRAY(arena, uint64_t, size / width / STRETCH + 2)};
    return &d->blob;
}

typedef struct {
    Stage *out;
    size_t width;
    bool is_signed;
} Encoder;

static int encode_chunk(void *encoder, void *bytes, size_t len, uint64_t at, Err *err)
{
    const Encoder *e = encoder;
    uint8_t varints[STRETCH * LONGEST_VARINT];
    for (const char *from = bytes, *end = from + len; from < end;) {
        size_t n = 0;
        for (size_t k = 0; k < STRETCH && from < end; k++, from += e->width)
            n += varint_put(varints + n, e->is_signed ? (uint64_t)load_le_signed(from, e->width)
                                                      : load_le(from, e->width));
        TRY(stage_write(e->out, varints, n, e->out->blob.size, err));
    }
    return 0;
}

int varints_encode(Arena *arena, Blob *elements, size_t width, bool is_signed, Blob **out, Err *err)
{
    Encoder e = {stage_new(NULL), width, is_signed};
    if (!e.out)
        return FAIL_MEMORY(err);
    arena_defer(arena, stage_free, e.out);
    *out = &e.out->blob;
    return blob_scan(blob_whole(elements), encode_chunk, &e, err);
}
