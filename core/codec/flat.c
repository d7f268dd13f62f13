#include "core/codec/flat.h"

#include "core/base/limit.h"

#include <inttypes.h>

static void seek(Flat *f, uint64_t at, uint64_t len)
{
    f->reader.pos = at;
    if (f->rc == 0 && within(at, len, f->reader.blob->size) && ranges_count(&f->data, at, at + len))
        f->rc = DAMAGED(f->err, "its structure and its data overlap at byte %" PRIu64, at);
}

uint64_t flat_read(Flat *f, uint64_t at, size_t width)
{
    uint64_t value = 0;
    seek(f, at, width);
    if (f->rc == 0)
        f->rc = reader_le(&f->reader, width, &value, "a field of the flatbuffer", f->err);
    return f->rc ? 0 : value;
}

uint64_t flat_follow(Flat *f, uint64_t at)
{
    uint64_t distance = flat_read(f, at, 4);
    return distance ? at + distance : 0;
}

uint64_t flat_field(Flat *f, uint64_t table, unsigned field)
{
    if (!table)
        return 0;
    uint64_t vtable = table - (uint64_t)(int32_t)flat_read(f, table, 4),
             entry = 4 + 2 * (uint64_t)field;
    uint64_t distance = entry + 2 <= flat_read(f, vtable, 2) ? flat_read(f, vtable + entry, 2) : 0;
    return distance ? table + distance : 0;
}

uint64_t flat_scalar(Flat *f, uint64_t table, unsigned field, size_t width)
{
    uint64_t at = flat_field(f, table, field);
    return at ? flat_read(f, at, width) : 0;
}

uint64_t flat_table(Flat *f, uint64_t table, unsigned field)
{
    uint64_t at = flat_field(f, table, field);
    return at ? flat_follow(f, at) : 0;
}

static FlatVector vector_at(Flat *f, uint64_t at, size_t element_size)
{
    uint64_t n = at ? flat_read(f, at, 4) : 0;
    if (at && f->rc == 0)
        f->rc = reader_skip(&f->reader, n * element_size, "a vector of the flatbuffer", f->err);
    return f->rc || !at ? (FlatVector){0} : (FlatVector){at + 4, n};
}

FlatVector flat_vector(Flat *f, uint64_t table, unsigned field, size_t element_size)
{
    return vector_at(f, flat_table(f, table, field), element_size);
}

uint64_t flat_element(Flat *f, FlatVector vector, uint64_t index)
{
    if (index >= vector.n && f->rc == 0)
        f->rc = DAMAGED(f->err, "it refers to item %" PRIu64 " of a vector of %" PRIu64, index,
                        vector.n);
    return flat_follow(f, vector.at + 4 * index);
}

Str flat_string(Flat *f, uint64_t at)
{
    FlatVector bytes = vector_at(f, at, 1);
    Str text = str("");
    if (bytes.n > LARGEST_VALUE)
        f->rc = FAIL(f->err, EFBIG, "a string is longer than the limit of %d bytes", LARGEST_VALUE);
    seek(f, bytes.at, bytes.n);
    if (f->rc == 0)
        f->rc = reader_str(&f->reader, f->arena, bytes.n, &text, "a string", f->err);
    return f->rc ? str("") : text;
}

static void point_here(Buf *out, size_t slot)
{
    buf_fill(out, 0, -out->n % 4);
    flat_set(out, slot, out->n - slot);
}

size_t flat_put_table(Buf *out, size_t slot, unsigned fields, unsigned absent)
{
    buf_fill(out, 0, out->n % 2);
    size_t vtable = out->n;
    buf_le(out, 4 + 2 * (uint64_t)fields, 2);
    buf_le(out, 4 + 4 * (uint64_t)fields, 2);
    for (size_t i = 0; i < fields; i++)
        buf_le(out, absent >> i & 1 ? 0 : 4 + 4 * i, 2);
    point_here(out, slot);
    buf_le(out, out->n - vtable, 4);
    buf_fill(out, 0, 4 * (size_t)fields);
    return out->n - 4 * (size_t)fields;
}

size_t flat_put_vector(Buf *out, size_t slot, size_t n)
{
    point_here(out, slot);
    buf_le(out, n, 4);
    buf_fill(out, 0, 4 * n);
    return out->n - 4 * n;
}

void flat_put_string(Buf *out, size_t slot, Str text)
{
    point_here(out, slot);
    buf_le(out, text.n, 4);
    buf_str(out, text);
    buf_byte(out, 0);
}
