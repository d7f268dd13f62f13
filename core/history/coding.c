#include "core/history/coding.h"

#include "core/base/path.h"

#include <xxhash.h>

void put_signature(Buf *out, const char signature[SIGNATURE_SIZE])
{
    buf_add(out, signature, SIGNATURE_SIZE);
    buf_le(out, HISTORY_VERSION, 4);
}

void put_text(Buf *out, const char *text)
{
    buf_le(out, strlen(text), 2);
    buf_puts(out, text);
}

void put_path(Buf *out, const HistoryFolder *place, const char *path)
{
    const char *below = path ? path_below(place->base, path) : "";
    put_text(out, below ? below : path);
}

void put_ref(Buf *out, StepRef ref)
{
    buf_le(out, ref.id, 8);
    buf_le(out, ref.commits, 8);
}

void put_checksum(Buf *out)
{
    buf_le(out, XXH3_64bits(out->at, out->n), 8);
}

void decoder_require(Decoder *d, bool condition, const char *otherwise)
{
    if (d->rc == 0 && !condition)
        d->rc = DAMAGED(d->err, "%s", otherwise);
}

Decoder *decoder_start(Arena *arena, const HistoryFolder *place, Span from,
                       const char signature[SIGNATURE_SIZE], Err *err)
{
    char found[SIGNATURE_SIZE] = "";
    Decoder *d = NEW(arena, Decoder);
    d->arena = arena;
    d->place = place;
    d->start = from.off;
    d->err = err;
    reader_start(&d->reader, from.blob, from.off);
    d->rc = reader_bytes(&d->reader, found, sizeof found, "a signature", err);
    decoder_require(d, memcmp(found, signature, sizeof found) == 0, "its signature is wrong");
    uint64_t version = take_number(d, 4);
    if (version > HISTORY_VERSION)
        d->rc = FAIL(err, ENOTSUP, "it was written by a later ckptfs");
    decoder_require(d, version == HISTORY_VERSION, "its version is wrong");
    return d;
}

uint64_t take_number(Decoder *d, size_t width)
{
    uint64_t number = 0;
    if (d->rc == 0)
        d->rc = reader_le(&d->reader, width, &number, "a number", d->err);
    return d->rc == 0 ? number : 0;
}

Str take_text(Decoder *d)
{
    Str text = str("");
    uint64_t n = take_number(d, 2);
    if (d->rc == 0)
        d->rc = reader_str(&d->reader, d->arena, n, &text, "a text", d->err);
    return d->rc == 0 ? text : str("");
}

const char *take_path(Decoder *d)
{
    Str path = take_text(d);
    bool absolute = str_starts(path, "/");
    decoder_require(d, !path.n || path_stays_inside(str_from(path, absolute)),
                    "it has a path that is not valid");
    if (d->rc < 0 || !path.n)
        return NULL;
    return absolute ? path.at : path_join(d->arena, d->place->base, path.at);
}

StepRef take_ref(Decoder *d)
{
    uint64_t id = take_number(d, 8);
    return (StepRef){id, take_number(d, 8)};
}

void take_checksum(Decoder *d)
{
    uint64_t computed = 0;
    if (d->rc == 0)
        d->rc = blob_xxh3((Span){d->reader.blob, d->start, d->reader.pos - d->start}, &computed,
                          d->err);
    decoder_require(d, checksum_fits(take_number(d, 8), computed), "its checksum is wrong");
}
