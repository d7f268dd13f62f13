#include "core/codec/zip.h"

#include <assert.h>

enum { FIELD_HEAD = 4 }; /* the kind and the length of an extra field */

static bool is_large(const ZipEntry *entry)
{
    return entry->size >= UINT32_MAX || entry->stored >= UINT32_MAX;
}

static bool is_far(const ZipEntry *entry)
{
    return entry->header >= UINT32_MAX;
}

static size_t zip64_values_size(const ZipEntry *entry)
{
    return (is_large(entry) ? 16 : 0) + (is_far(entry) ? 8 : 0);
}

static size_t zip64_field_size(const ZipEntry *entry)
{
    return zip64_values_size(entry) ? FIELD_HEAD + zip64_values_size(entry) : 0;
}

static void add_zip64_field(Buf *out, const ZipEntry *entry, uint64_t stored)
{
    if (!zip64_values_size(entry))
        return;
    buf_le(out, 1, 2);
    buf_le(out, zip64_values_size(entry), 2);
    buf_le(out, entry->size, is_large(entry) ? 8 : 0);
    buf_le(out, stored, is_large(entry) ? 8 : 0);
    buf_le(out, entry->header, is_far(entry) ? 8 : 0);
}

/* Appends the fields that local and central headers share: from the version needed to the length of
 * the extra field. */
static void add_common(Buf *out, const ZipEntry *entry, bool with_sizes, size_t extra_len)
{
    bool large = is_large(entry);
    buf_le(out, entry->method ? 20 : 0, 2);
    buf_le(out, entry->flags, 2);
    buf_le(out, entry->method, 2);
    buf_le(out, 0, 4);
    buf_le(out, with_sizes ? entry->crc : 0, 4);
    buf_le(out, !with_sizes ? 0 : large ? UINT32_MAX : entry->stored, 4);
    buf_le(out, !with_sizes ? 0 : large ? UINT32_MAX : entry->size, 4);
    buf_le(out, entry->name.n, 2);
    buf_le(out, extra_len, 2);
}

static void add_central(Buf *out, const ZipEntry *entry)
{
    buf_le(out, ZIP_CENTRAL, 4);
    buf_le(out, 0, 2);
    add_common(out, entry, true, zip64_field_size(entry));
    buf_fill(out, 0, 10);
    buf_le(out, MIN(entry->header, UINT32_MAX), 4);
    buf_str(out, entry->name);
    add_zip64_field(out, entry, entry->stored);
}

/* The width of each of the two sizes in the descriptor that follows an entry's data. */
static size_t descriptor_width(const ZipEntry *entry)
{
    return is_large(entry) || is_far(entry) ? 8 : 4;
}

/* torch can predict where each storage lies from the lengths alone, so these headers must be just
 * as long as its own. Each ends in a field of padding. */
uint64_t zip_place_header(ZipEntry *entry, uint64_t header)
{
    entry->header = header;
    return header + ZIP_LOCAL_SIZE + entry->name.n + zip64_field_size(entry) + FIELD_HEAD;
}

uint64_t zip_entry_end(const ZipEntry *entry)
{
    return entry->data + (entry->stored ? entry->stored + 8 + 2 * descriptor_width(entry) : 0);
}

uint64_t zip_writer_end(const ZipWriter *w)
{
    return w->members.n ? zip_entry_end(&w->members.at[w->members.n - 1].entry) : 0;
}

void zip_append(ZipWriter *w, ZipMember member)
{
    uint64_t unpadded = zip_place_header(&member.entry, zip_writer_end(w));
    member.entry.data = unpadded + (w->alignment - unpadded % w->alignment) % w->alignment;
    PUSH(w->arena, &w->members, member);
}

static void put(ZipWriter *writer, ZipEntry entry, Span stored, Span old)
{
    Span was = blob_resolve(old);
    entry.stored = stored.len;
    entry.flags = ZIP_UTF8 | (stored.len ? ZIP_HAS_DESCRIPTOR : 0);
    zip_append(writer, (ZipMember){entry, stored, was.len == stored.len ? was : (Span){0}});
}

void zip_put(ZipWriter *writer, const ZipEntry *entry, Span stored)
{
    put(writer, *entry, stored, stored);
}

int zip_put_patched(ZipWriter *writer, Str name, uint32_t crc, Blob *old, const Patches *patches,
                    Blob *content, Err *err)
{
    ZipEntry entry = {.name = name, .size = content->size, .crc = crc};
    for (size_t i = 0; patches && crc && i < patches->n; i++)
        TRY(zip_patch_crc(blob_whole(old), patches->at[i], &entry.crc, err));
    put(writer, entry, blob_whole(content), blob_whole(old));
    return 0;
}

int zip_put_new(ZipWriter *writer, Str name, Blob *content, Err *err)
{
    ZipEntry entry = {.name = name, .size = content->size};
    TRY(zip_crc(blob_whole(content), &entry.crc, err));
    zip_put(writer, &entry, blob_whole(content));
    return 0;
}

/* `head` is only room to work in. */
static int add_member(Rope *out, const ZipMember *member, Buf *head, Err *err)
{
    ZipEntry entry = member->entry;
    uint64_t padding = entry.data - zip_place_header(&entry, entry.header),
             extra = zip64_field_size(&entry) + FIELD_HEAD + padding;
    assert(entry.header == out->blob.size);
    if (entry.name.n > UINT16_MAX || extra > UINT16_MAX)
        return REFUSE(
            err, "the ZIP entry '%.*s' would have a name or padding over the limit of %d bytes",
            STR_ARG(entry.name), UINT16_MAX);
    buf_cut(head, 0);
    buf_le(head, ZIP_LOCAL, 4);
    add_common(head, &entry, false, extra);
    buf_str(head, entry.name);
    add_zip64_field(head, &entry, 0);
    buf_puts(head, "FB");
    buf_le(head, padding, 2);
    buf_fill(head, 'Z', padding);
    rope_bytes(out, head->at, head->n);
    rope_add(out, member->stored);
    if (entry.stored) {
        rope_le(out, ZIP_DESCRIPTOR, 4);
        rope_le(out, entry.crc, 4);
        rope_le(out, entry.stored, descriptor_width(&entry));
        rope_le(out, entry.size, descriptor_width(&entry));
    }
    return 0;
}

static void add_end(Rope *out, uint64_t start, uint64_t count)
{
    enum { FIELDS_OF_ZIP64 = 13 };
    uint64_t size = out->blob.size - start, few = MIN(count, UINT16_MAX);
    const uint64_t fields[][2] = {
        {ZIP_END64, 4},
        {ZIP_END64_SIZE - 12, 8},
        {0x031e, 2},
        {45, 2},
        {0, 8},
        {count, 8},
        {count, 8},
        {size, 8},
        {start, 8},
        {ZIP_LOCATOR, 4},
        {0, 4},
        {start + size, 8},
        {1, 4},
        {ZIP_END, 4},
        {0, 4},
        {few, 2},
        {few, 2},
        {MIN(size, UINT32_MAX), 4},
        {MIN(start, UINT32_MAX), 4},
        {0, 2},
    };
    /* An empty archive is known by starting with the plain end record. */
    for (size_t i = count ? 0 : FIELDS_OF_ZIP64; i < COUNT(fields); i++)
        rope_le(out, fields[i][0], fields[i][1]);
}

int zip_finish(const ZipWriter *w, Blob **out, Err *err)
{
    Rope *rope = rope_new(w->arena);
    Buf head = {.arena = w->arena}, directory = {.arena = w->arena};
    EACH (const ZipMember, member, w->members) {
        TRY(add_member(rope, member, &head, err));
        add_central(&directory, &member->entry);
    }
    rope_add(rope, blob_whole(blob_memory(w->arena, buf_view(&directory))));
    add_end(rope, rope->blob.size - directory.n, w->members.n);
    rope_add(rope, w->trailer);
    *out = &rope->blob;
    return 0;
}
