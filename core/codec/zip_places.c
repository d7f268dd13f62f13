#include "core/codec/zip_places.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zlib.h>

/* A header's padding can be twice this long, which leaves room for its other fields. */
enum { LONGEST_PADDING = 1 << 15, WORTH_SHARING = 16 * SHARED_BLOCK };

static ZipWriter emptied(const ZipWriter *w)
{
    return (ZipWriter){.arena = w->arena, .alignment = w->alignment, .trailer = w->trailer};
}

static bool lies_in(const ZipMember *member, const Blob *file)
{
    return member->was.blob == file && member->was.len;
}

bool zip_moves_nothing(const ZipWriter *writer, const Blob *file)
{
    EACH (const ZipMember, member, writer->members)
        if (lies_in(member, file) && member->was.off != member->entry.data)
            return false;
    return true;
}

/* A CRC's register starts and ends inverted, and in between, zeros only shift it. */
static uint32_t crc_of_zeros(uint64_t count)
{
    return (uint32_t)crc32_combine(UINT32_MAX, UINT32_MAX, (z_off_t)count);
}

bool zip_is_gap(const ZipEntry *entry, Str gap_folder)
{
    return entry->name.n > gap_folder.n &&
           str_eq((Str){entry->name.at, gap_folder.n}, gap_folder) && entry->method == ZIP_STORED &&
           entry->crc == crc_of_zeros(entry->size);
}

/* Adds an entry of zeros, named by its offset. The rest of the gap becomes the next entry's
 * padding. */
static void add_gap(ZipWriter *w, uint64_t end, Str folder)
{
    enum { LEFT = 64 };
    ZipMember gap = {.entry = {.size = end, .stored = end, .flags = ZIP_UTF8 | ZIP_HAS_DESCRIPTOR}};
    uint64_t start = zip_writer_end(w);
    gap.entry.name = str(arena_printf(w->arena, "%.*s%" PRIu64, (int)folder.n, folder.at, start));
    uint64_t size = end - MIN(end, zip_place_header(&gap.entry, start) + LEFT);
    gap.entry.size = gap.entry.stored = size;
    gap.entry.crc = crc_of_zeros(size);
    gap.entry.data = zip_place_header(&gap.entry, start);
    gap.stored = (Span){blob_zeros(), 0, size};
    if (size)
        PUSH(w->arena, &w->members, gap);
}

static bool keep_place(ZipWriter *w, ZipMember member, Str gap_folder)
{
    uint64_t earliest = zip_place_header(&member.entry, zip_writer_end(w));
    if (earliest + LONGEST_PADDING < member.was.off) {
        add_gap(w, member.was.off - (earliest - member.entry.header), gap_folder);
        earliest = zip_place_header(&member.entry, zip_writer_end(w));
    }
    member.entry.data = member.was.off;
    PUSH(w->arena, &w->members, member);
    return earliest <= member.was.off;
}

static int by_old_place(const void *a, const void *b)
{
    uint64_t x = (*(ZipMember *const *)a)->was.off, y = (*(ZipMember *const *)b)->was.off;
    return (x > y) - (x < y);
}

static bool fits_before(const ZipMember *first, ZipMember next)
{
    return zip_place_header(&next.entry, zip_entry_end(&first->entry)) <= next.was.off;
}

bool zip_keep_places(ZipWriter *writer, const Blob *file, Str gap_folder)
{
    ZipWriter placed = emptied(writer);
    VEC(const ZipMember *) staying = {0};
    uint64_t used = zip_writer_end(writer);
    EACH (const ZipMember, member, writer->members) {
        if (lies_in(member, file))
            PUSH(writer->arena, &staying, member);
        used -= zip_is_gap(&member->entry, gap_folder) ? member->stored.len : 0;
    }
    if (!staying.n)
        return false;
    qsort(staying.at, staying.n, sizeof(ZipMember *), by_old_place);
    const ZipMember *first = writer->members.at;
    bool leads = !lies_in(first, file) && fits_before(first, *staying.at[0]);
    if (leads)
        zip_append(&placed, *first);
    for (size_t i = 0; i < staying.n; i++)
        if (!keep_place(&placed, *staying.at[i], gap_folder))
            return false;
    EACH (const ZipMember, member, writer->members)
        if (member != first && !lies_in(member, file))
            zip_append(&placed, *member);
    /* Coming last, the first entry leaves no gap when it changes again. */
    if (!leads && !lies_in(first, file))
        zip_append(&placed, *first);
    if (used < zip_writer_end(&placed) / 10 * 9)
        return false;
    *writer = placed;
    return true;
}

void zip_keep_blocks(ZipWriter *writer, const Blob *file)
{
    ZipWriter placed = emptied(writer);
    EACH (const ZipMember, member, writer->members) {
        zip_append(&placed, *member);
        ZipEntry *entry = &placed.members.at[placed.members.n - 1].entry;
        uint64_t shift = (member->was.off - entry->data) % SHARED_BLOCK;
        if (lies_in(member, file) && entry->stored >= WORTH_SHARING &&
            shift % writer->alignment == 0)
            entry->data += shift;
    }
    *writer = placed;
}
