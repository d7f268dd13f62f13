/* Computing, patching and verifying the CRCs of ZIP entries. */
#include "core/codec/zip.h"

#include <zlib.h>

static int crc_chunk(void *crc, void *bytes, size_t len, uint64_t at, Err *err)
{
    *(uint32_t *)crc = (uint32_t)crc32_z(*(uint32_t *)crc, bytes, len);
    return 0;
}

int zip_crc(Span bytes, uint32_t *crc, Err *err)
{
    *crc = 0;
    return blob_scan_ahead(bytes, crc_chunk, crc, err);
}

/* Patches each place that holds the entry's CRC. */
static int change_crc(Arena *arena, const Zip *zip, const ZipEntry *entry, uint32_t change,
                      Patches *out, Err *err)
{
    uint64_t end = entry->data + entry->stored;
    uint32_t old, found;
    TRY(blob_read(zip->file, &old, 4, entry->central + 16, err));
    TRY(blob_read(zip->file, &found, 4, end, err));
    uint64_t places[] = {entry->central + 16, entry->header + 14,
                         found == ZIP_DESCRIPTOR ? end + 4 : end};
    Blob *crc = blob_memory(arena, arena_str(arena, (Str){(char *)&(uint32_t){old ^ change}, 4}));
    for (size_t i = 0; old && i < (entry->flags & ZIP_HAS_DESCRIPTOR ? 3U : 2U); i++) {
        TRY(blob_read(zip->file, &found, 4, places[i], err));
        if (found == old)
            PUSH(arena, out, (Patch){places[i], blob_whole(crc)});
    }
    return 0;
}

/* A CRC is linear: changing some bytes changes it by the difference of their own CRCs, shifted
 * along by as many bytes as follow them. */
int zip_patch_crc(Span old, Patch patch, uint32_t *crc, Err *err)
{
    uint32_t before, after;
    TRY(zip_crc((Span){old.blob, patch.off, patch.bytes.len}, &before, err));
    TRY(zip_crc(patch.bytes, &after, err));
    *crc ^= (uint32_t)crc32_combine(before ^ after, 0,
                                    (z_off_t)(old.off + old.len - patch.off - patch.bytes.len));
    return 0;
}

int zip_seal(Arena *arena, const Zip *zip, Patches *patches, Err *err)
{
    size_t next = 0, n = patches->n;
    for (size_t i = 0; i < zip->entries.n && next < n; i++) {
        const ZipEntry *entry = &zip->entries.at[i];
        uint32_t change = 0;
        for (; next < n && patches->at[next].off < entry->data + entry->stored; next++)
            TRY(zip_patch_crc((Span){zip->file, entry->data, entry->stored}, patches->at[next],
                              &change, err));
        if (change)
            TRY(change_crc(arena, zip, entry, change, patches, err));
    }
    return 0;
}

int zip_verify(Arena *arena, const Zip *zip, StrVec *faults, Err *err)
{
    EACH (const ZipEntry, entry, zip->entries)
        if (entry->crc && !entry->data)
            blob_will_read((Span){zip->file, entry->header, entry->limit - entry->header});
    for (size_t i = 0; i < zip->entries.n; i++) {
        const ZipEntry *entry = &zip->entries.at[i];
        Arena *scratch = arena_child(arena);
        uint32_t crc = 0;
        int rc = entry->crc ? zip_crc(blob_whole(zip_content(scratch, zip, entry)), &crc, err) : 0;
        arena_free(scratch);
        if (rc == 0 && crc != entry->crc)
            rc = DAMAGED(err, "its CRC is %08x, where %08x was expected", crc, entry->crc);
        if (rc == -EBADMSG)
            PUSH(arena, faults,
                 str(arena_printf(arena, "the entry '%.*s': %s", STR_ARG(entry->name), err->msg)));
        else
            TRY(rc);
    }
    return 0;
}
