#include "core/blob/unzstd.h"

#include "core/blob/kept.h"

#include <inttypes.h>
#include <zstd.h>

typedef struct {
    ZSTD_DStream *stream;
    Stage *out;
    uint64_t most;
    size_t wanted; /* 0 once a frame is whole */
} Unpacker;

static int unpack_chunk(void *context, void *bytes, size_t len, uint64_t at, Err *err)
{
    Unpacker *u = context;
    char made[1 << 16];
    ZSTD_inBuffer in = {bytes, len, 0};
    for (bool full = false; in.pos < in.size || (full && u->wanted);) {
        ZSTD_outBuffer out = {made, sizeof made, 0};
        u->wanted = ZSTD_decompressStream(u->stream, &out, &in);
        if (ZSTD_isError(u->wanted))
            return DAMAGED(err, "its zstd stream is damaged: %s", ZSTD_getErrorName(u->wanted));
        if (!within(u->out->blob.size, out.pos, u->most))
            return FAIL(err, EFBIG, "its zstd stream unpacks to more than %" PRIu64 " bytes",
                        u->most);
        TRY(stage_write(u->out, made, out.pos, u->out->blob.size, err));
        full = out.pos == out.size;
    }
    return 0;
}

static int unpack(Span packed, uint64_t most, Stage *out, Err *err)
{
    Unpacker u = {ZSTD_createDStream(), out, most, 1};
    int rc = u.stream ? blob_scan(packed, unpack_chunk, &u, err) : FAIL_MEMORY(err);
    ZSTD_freeDStream(u.stream);
    return rc == 0 && u.wanted ? DAMAGED(err, "its zstd stream is cut short") : rc;
}

int blob_unzstd(Arena *arena, Span packed, uint64_t most, Blob **out, Err *err)
{
    return blob_kept(arena, unpack, packed, most, out, err);
}
