#include "core/base/limit.h"
#include "core/base/text.h"
#include "core/blob/inflate.h"
#include "core/blob/reader.h"
#include "core/codec/zip.h"

#include <inttypes.h>
#include <stdlib.h>

/* Deflate cannot do better than this. */
enum { BEST_RATIO = 1032 };

const ZipEntry *zip_find(Arena *arena, const Zip *zip, Str name)
{
    const ZipEntry *entry = map_get(&zip->by_name, name);
    return entry ? entry : map_get(&zip->by_name, text_lower(arena, name));
}

static int read_local_header(Blob *file, const ZipEntry *entry, uint64_t *data, Err *err)
{
    char local[ZIP_LOCAL_SIZE];
    TRY(blob_read(file, local, sizeof local, entry->header, err));
    if (load_le(local, 4) != ZIP_LOCAL)
        return DAMAGED(err,
                       "the entry '%.*s' is not at byte %" PRIu64 ", where the directory has it",
                       STR_ARG(entry->name), entry->header);
    *data = entry->header + sizeof local + load_le(local + 26, 2) + load_le(local + 28, 2);
    return 0;
}

/* Where an entry's stored bytes end, or at the earliest can. */
static uint64_t end_of(const ZipEntry *entry)
{
    return (entry->data ? entry->data : entry->header + ZIP_LOCAL_SIZE) + entry->stored;
}

/* The stored bytes of an entry whose local header has not been read. */
typedef struct {
    Blob blob;
    Blob *file;
    ZipEntry entry;
    _Atomic uint64_t data; /* 0 until it is known */
} Unplaced;

static int unplaced_read(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    Unplaced *u = (Unplaced *)blob;
    uint64_t data;
    TRY(read_local_header(u->file, &u->entry, &data, err));
    if (!within(data, blob->size, u->entry.limit))
        return DAMAGED(err, "the entry '%.*s' overlaps what follows it", STR_ARG(u->entry.name));
    u->data = data;
    return blob_read(u->file, to, len, data + off, err);
}

static Span unplaced_under(Blob *blob, uint64_t off)
{
    Unplaced *u = (Unplaced *)blob;
    uint64_t data = u->data;
    return (Span){data ? u->file : NULL, data + off, blob->size - off};
}

/* The part of the file that is sure to hold the span. It includes the header if the span is near
 * it. */
static Span unplaced_around(Span span)
{
    enum { NEAR_HEADER = 1 << 16 };
    const ZipEntry *entry = &((Unplaced *)span.blob)->entry;
    uint64_t start = entry->header + (span.off < NEAR_HEADER ? 0 : span.off),
             end = entry->limit - (entry->stored - span.off - span.len);
    return (Span){((Unplaced *)span.blob)->file, start, end - start};
}

static void unplaced_will_read(Span span)
{
    blob_will_read(unplaced_around(span));
}

static void unplaced_is_reading(Span span)
{
    blob_is_reading(unplaced_around(span));
}

Span zip_stored(Arena *arena, const Zip *zip, const ZipEntry *entry)
{
    static const BlobOps ops = {.read = unplaced_read,
                                .under = unplaced_under,
                                .will_read = unplaced_will_read,
                                .is_reading = unplaced_is_reading};
    if (entry->data)
        return (Span){zip->file, entry->data, entry->stored};
    Unplaced unplaced = {{&ops, entry->stored}, zip->file, *entry, 0};
    return blob_whole(arena_copy(arena, &unplaced, sizeof unplaced));
}

Blob *zip_content(Arena *arena, const Zip *zip, const ZipEntry *entry)
{
    Span stored = zip_stored(arena, zip, entry);
    return entry->method == ZIP_DEFLATED ? blob_inflated(arena, stored, entry->size)
                                         : blob_slice(arena, stored);
}

Span zip_tail(Blob *file)
{
    enum { USUAL_DIRECTORY = 1 << 17 };
    uint64_t len = MIN(file->size, (uint64_t)USUAL_DIRECTORY);
    return (Span){file, file->size - len, len};
}

static int find_end(Blob *file, size_t reach, uint64_t *end, Err *err)
{
    char tail[ZIP_END_SIZE + UINT16_MAX];
    size_t n = MIN(MIN(reach, sizeof tail), file->size);
    TRY(blob_read(file, tail, n, file->size - n, err));
    for (size_t left = ZIP_END_SIZE; left <= n; left++) {
        const char *record = tail + n - left;
        *end = file->size - left;
        if (load_le(record, 4) == ZIP_END && load_le(record + 20, 2) <= left - ZIP_END_SIZE)
            return 0;
    }
    return DAMAGED(err,
                   "it ends at byte %" PRIu64
                   " without the directory that a ZIP archive ends with, so it is cut short",
                   file->size);
}

/* The last archive of several counts its offsets from its own start, so they all fall short. */
static int check_alone(Blob *file, uint64_t claimed, uint64_t start, uint64_t size, uint64_t end,
                       Err *err)
{
    uint32_t signature = 0;
    if (within(start, size, end) && claimed < end)
        TRY(blob_read(file, &signature, 4, end - start - size, err));
    if (signature != ZIP_LOCAL)
        return 0;
    return FAIL(err, ENOEXEC,
                "it is several ZIP archives, one after another, as a file of a torch distributed "
                "checkpoint is; name its folder to open the whole checkpoint");
}

static int find_directory(Blob *file, uint64_t *start, uint64_t *count, uint64_t *after, Err *err)
{
    char record[ZIP_END64_SIZE];
    uint64_t end;
    if (find_end(file, ZIP_END_SIZE, &end, err) < 0)
        TRY(find_end(file, SIZE_MAX, &end, err));
    TRY(blob_read(file, record, ZIP_END_SIZE, end, err));
    uint64_t size = load_le(record + 12, 4);
    *count = load_le(record + 10, 2);
    *start = load_le(record + 16, 4);
    *after = end + ZIP_END_SIZE + load_le(record + 20, 2);
    if (end >= ZIP_LOCATOR_SIZE + ZIP_END64_SIZE)
        TRY(blob_read(file, record, ZIP_LOCATOR_SIZE, end - ZIP_LOCATOR_SIZE, err));
    if (load_le(record, 4) != ZIP_LOCATOR)
        return check_alone(file, *start + size, *start, size, end, err);
    uint64_t claimed = load_le(record + 8, 8), usual = end - ZIP_LOCATOR_SIZE - ZIP_END64_SIZE;
    TRY(blob_read(file, record, ZIP_END64_SIZE, usual, err));
    if (load_le(record, 4) == ZIP_END64)
        TRY(check_alone(file, claimed, load_le(record + 48, 8), load_le(record + 40, 8), usual,
                        err));
    else
        TRY(blob_read(file, record, ZIP_END64_SIZE, claimed, err));
    *count = load_le(record + 32, 8);
    *start = load_le(record + 48, 8);
    return load_le(record, 4) == ZIP_END64 ? 0 : DAMAGED(err, "its ZIP64 end record is missing");
}

/* The ZIP64 field holds, in this order, just those values that overflowed. */
static void read_extra(Str extra, ZipEntry *entry)
{
    uint64_t *values[] = {&entry->size, &entry->stored, &entry->header};
    while (extra.n >= 4) {
        Str field = {extra.at + 4, MIN(load_le(extra.at + 2, 2), extra.n - 4)};
        bool zip64 = load_le(extra.at, 2) == 1;
        extra = str_from(extra, 4 + field.n);
        for (size_t i = 0; zip64 && i < COUNT(values); i++) {
            if (*values[i] == UINT32_MAX && field.n >= 8) {
                *values[i] = load_le(field.at, 8);
                field = str_from(field, 8);
            }
        }
    }
}

/* Reads what local and central headers have alike, from the flags on, and then the name and extra.
 */
static int read_common(Arena *arena, Reader *r, const char *fields, ZipEntry *entry, Err *err)
{
    char extra[UINT16_MAX];
    size_t extra_len = load_le(fields + 22, 2);
    entry->flags = (uint16_t)load_le(fields, 2);
    entry->method = (uint16_t)load_le(fields + 2, 2);
    entry->crc = (uint32_t)load_le(fields + 8, 4);
    entry->stored = load_le(fields + 12, 4);
    entry->size = load_le(fields + 16, 4);
    TRY(reader_str(r, arena, load_le(fields + 20, 2), &entry->name, "a ZIP entry's name", err));
    TRY(reader_bytes(r, extra, extra_len, "a ZIP entry's extra field", err));
    read_extra((Str){extra, extra_len}, entry);
    return 0;
}

static int check_entry(const Blob *file, const ZipEntry *entry, Err *err)
{
    if (!within(MAX(entry->header, entry->data), entry->stored, file->size))
        return DAMAGED(err, "the entry '%.*s' reaches past the end of the file",
                       STR_ARG(entry->name));
    if ((entry->flags & ZIP_ENCRYPTED) ||
        (entry->method != ZIP_STORED && entry->method != ZIP_DEFLATED))
        return DAMAGED(
            err, "the entry '%.*s' is encrypted, or compressed with a method other than deflate",
            STR_ARG(entry->name));
    if (entry->method == ZIP_STORED ? entry->size != entry->stored
                                    : entry->size / BEST_RATIO > entry->stored)
        return DAMAGED(err, "the entry '%.*s' cannot hold the %" PRIu64 " bytes that it claims",
                       STR_ARG(entry->name), entry->size);
    return 0;
}

static int read_central(Arena *arena, Reader *r, ZipEntry *entry, Err *err)
{
    char central[ZIP_CENTRAL_SIZE];
    entry->central = r->pos;
    TRY(reader_bytes(r, central, sizeof central, "an entry of the ZIP directory", err));
    if (load_le(central, 4) != ZIP_CENTRAL)
        return DAMAGED(err, "the ZIP directory breaks off at byte %" PRIu64, entry->central);
    entry->header = load_le(central + 42, 4);
    TRY(read_common(arena, r, central + 8, entry, err));
    TRY(reader_skip(r, load_le(central + 32, 2), "a ZIP entry's comment", err));
    bool is_on_server = r->blob->ops->is_reading && r->blob->ops->descriptor;
    TRY(is_on_server ? 0 : read_local_header(r->blob, entry, &entry->data, err));
    return check_entry(r->blob, entry, err);
}

static int by_header(const void *a, const void *b)
{
    uint64_t x = ((const ZipEntry *)a)->header, y = ((const ZipEntry *)b)->header;
    return (x > y) - (x < y);
}

/* `end` is where the last entry must have ended. */
static int index_entries(Arena *arena, Zip *zip, uint64_t end, Err *err)
{
    if (zip->entries.n)
        qsort(zip->entries.at, zip->entries.n, sizeof(ZipEntry), by_header);
    for (size_t i = 0; i < zip->entries.n; i++) {
        ZipEntry *entry = &zip->entries.at[i];
        Str lower = text_lower(arena, entry->name);
        entry->limit = i + 1 < zip->entries.n ? entry[1].header : end;
        if (i && entry->header < end_of(&entry[-1]))
            return DAMAGED(err, "the entries '%.*s' and '%.*s' overlap", STR_ARG(entry[-1].name),
                           STR_ARG(entry->name));
        const ZipEntry *alike = map_get(&zip->by_name, lower);
        if (!alike || !str_eq(alike->name, lower))
            *map_slot(arena, &zip->by_name, lower) = entry;
        *map_slot(arena, &zip->by_name, entry->name) = entry;
    }
    return 0;
}

int zip_read(Arena *arena, Blob *file, Zip *out, Err *err)
{
    Reader r;
    uint64_t start, count;
    *out = (Zip){.file = file};
    TRY(find_directory(file, &start, &count, &out->end, err));
    if (count > MOST_ITEMS)
        return FAIL(err, EFBIG, "it claims %" PRIu64 " entries, more than the limit of %d", count,
                    MOST_ITEMS);
    if (start < file->size)
        blob_is_reading((Span){file, start, file->size - start});
    reader_start(&r, file, start);
    for (uint64_t i = 0; i < count; i++) {
        ZipEntry entry = {0};
        TRY(read_central(arena, &r, &entry, err));
        if (end_of(&entry) > start)
            return DAMAGED(err, "the entry '%.*s' and the ZIP directory overlap",
                           STR_ARG(entry.name));
        PUSH(arena, &out->entries, entry);
    }
    return index_entries(arena, out, start, err);
}

/* An entry's descriptor is the first one whose length is the distance to it. */
static int find_descriptor(Reader *r, ZipEntry *entry, Err *err)
{
    enum { STEP = 1 << 16, LONGEST = 24 };
    char chunk[STEP + LONGEST];
    for (uint64_t at = entry->data; at < r->blob->size; at += STEP) {
        size_t n = MIN(r->blob->size - at, sizeof chunk);
        TRY(blob_read(r->blob, chunk, n, at, err));
        for (const char *p = chunk;
             (p = memmem(p, n - (size_t)(p - chunk), "PK\7\b", 4)) && p < chunk + STEP; p++) {
            entry->stored = at + (size_t)(p - chunk) - entry->data;
            size_t width = entry->stored >= UINT32_MAX || entry->header >= UINT32_MAX ? 8 : 4;
            if (p + 8 + 2 * width > chunk + n || load_le(p + 8, width) != entry->stored)
                continue;
            entry->crc = (uint32_t)load_le(p + 4, 4);
            entry->size = load_le(p + 8 + width, width);
            r->pos = entry->data + entry->stored + 8 + 2 * width;
            return 0;
        }
    }
    return DAMAGED(err, "the entry '%.*s' has no end", STR_ARG(entry->name));
}

static int scan_entry(Arena *arena, Reader *r, ZipEntry *entry, Err *err)
{
    char local[ZIP_LOCAL_SIZE];
    entry->header = r->pos;
    TRY(reader_bytes(r, local, sizeof local, "a ZIP entry", err));
    if (load_le(local, 4) != ZIP_LOCAL)
        return DAMAGED(err, "no entry is at byte %" PRIu64, entry->header);
    TRY(read_common(arena, r, local + 6, entry, err));
    entry->data = r->pos;
    TRY(entry->flags & ZIP_HAS_DESCRIPTOR ? find_descriptor(r, entry, err)
                                          : reader_skip(r, entry->stored, "a ZIP entry", err));
    return check_entry(r->blob, entry, err);
}

int zip_scan(Arena *arena, Blob *file, Zip *out, Err *err)
{
    Reader r;
    *out = (Zip){.file = file, .end = file->size};
    for (reader_start(&r, file, 0); out->entries.n < MOST_ITEMS;) {
        ZipEntry entry = {0};
        int rc = scan_entry(arena, &r, &entry, err);
        if (rc == -EBADMSG)
            break;
        TRY(rc);
        PUSH(arena, &out->entries, entry);
    }
    return index_entries(arena, out, file->size, err);
}
