/* ZIP archives, ZIP64 too: reading their directory, keeping their CRCs right, and writing one as
 * torch lays it out. */
#ifndef CKPTFS_ZIP_H
#define CKPTFS_ZIP_H

#include "core/base/map.h"
#include "core/blob/patch.h"

enum { ZIP_STORED = 0, ZIP_DEFLATED = 8 };

typedef struct {
    Str name;
    uint64_t size, stored;    /* the length of its content, and of its bytes in the file */
    uint64_t header, central; /* offsets */
    /* Where its stored bytes start. On a server, finding out would cost a request for each entry,
     * so the field is 0 there, and zip_stored() finds out when the bytes are read. */
    uint64_t data;
    uint64_t limit; /* where the next entry or the directory starts */
    uint32_t crc;   /* as it was when the directory was read */
    uint16_t method, flags;
} ZipEntry;

typedef struct {
    Blob *file;
    VEC(ZipEntry) entries; /* in the order of their data */
    Map by_name;
    uint64_t end; /* of the archive, which other bytes may follow */
} Zip;

/* Fails with ENOEXEC if the file is several archives, one after another. */
int zip_read(Arena *arena, Blob *file, Zip *out, Err *err);
/* The end of a file, where zip_read() starts. */
Span zip_tail(Blob *file);
/* Finds the whole entries of an archive that has lost its directory. */
int zip_scan(Arena *arena, Blob *file, Zip *out, Err *err);
/* Finds an entry by its name, without regard to case. NULL if there is none. */
const ZipEntry *zip_find(Arena *arena, const Zip *zip, Str name);
/* An entry's bytes as they lie in the file. */
Span zip_stored(Arena *arena, const Zip *zip, const ZipEntry *entry);
/* An entry's content, inflated if it is deflated. */
Blob *zip_content(Arena *arena, const Zip *zip, const ZipEntry *entry);

int zip_crc(Span bytes, uint32_t *crc, Err *err);
/* Turns the CRC of `old` into the one that it has after the patch, whose offset is in old.blob. */
int zip_patch_crc(Span old, Patch patch, uint32_t *crc, Err *err);
/* Takes sorted patches of stored entries, and adds the patches that keep their CRCs right. It reads
 * only the bytes that change. A CRC of 0 means that the writer computed none, and stays. The file
 * must not be on a server. */
int zip_seal(Arena *arena, const Zip *zip, Patches *patches, Err *err);
/* Adds a line to `faults` for each entry whose CRC is wrong, or that cannot be read. */
int zip_verify(Arena *arena, const Zip *zip, StrVec *faults, Err *err);

/* An entry on its way into an archive. */
typedef struct {
    ZipEntry entry; /* `header` and `data` say where it is to go */
    Span stored;
    Span was; /* where `stored` lies now, before any patches; no blob unless that is one run */
} ZipMember;

/* Entries follow each other as torch would lay them out, unless zip_places.h arranges them. */
typedef struct {
    Arena *arena;
    uint64_t alignment;
    VEC(ZipMember) members;
    Span trailer; /* bytes that are to follow the archive */
} ZipWriter;

/* A writer for an archive that is to take the place of `old`. */
static inline ZipWriter zip_rewriter(Arena *arena, uint64_t alignment, const Zip *old)
{
    return (ZipWriter){.arena = arena,
                       .alignment = alignment,
                       .trailer = {old->file, old->end, old->file->size - old->end}};
}

/* Adds an entry with the name, size, CRC and method of `entry`, whose stored bytes are `stored`. */
void zip_put(ZipWriter *writer, const ZipEntry *entry, Span stored);
/* Adds an entry of another archive, and brings its CRC up to date from `patches`, which may be
 * NULL. `old` is its content without the patches. The entry is stored, even if it was deflated. */
int zip_put_patched(ZipWriter *writer, Str name, uint32_t crc, Blob *old, const Patches *patches,
                    Blob *content, Err *err);
/* Adds a stored entry, and reads it to compute its CRC. */
int zip_put_new(ZipWriter *writer, Str name, Blob *content, Err *err);
int zip_finish(const ZipWriter *writer, Blob **out, Err *err);

/* Sets where an entry's header goes, and gives the first byte at which its data could start. */
uint64_t zip_place_header(ZipEntry *entry, uint64_t header);
/* Where the next entry can start. */
uint64_t zip_entry_end(const ZipEntry *entry);
/* Where the writer's last member ends, or 0 if it has none. */
uint64_t zip_writer_end(const ZipWriter *writer);
/* Places a member after the last of the writer's, with its data on the writer's alignment. */
void zip_append(ZipWriter *writer, ZipMember member);

/* Signatures and sizes of the records. */
enum {
    ZIP_LOCAL = 0x04034b50,
    ZIP_CENTRAL = 0x02014b50,
    ZIP_DESCRIPTOR = 0x08074b50,
    ZIP_END = 0x06054b50,
    ZIP_END64 = 0x06064b50,
    ZIP_LOCATOR = 0x07064b50,
    ZIP_LOCAL_SIZE = 30,
    ZIP_CENTRAL_SIZE = 46,
    ZIP_END_SIZE = 22,
    ZIP_END64_SIZE = 56,
    ZIP_LOCATOR_SIZE = 20,
    ZIP_ENCRYPTED = 1,
    ZIP_HAS_DESCRIPTOR = 8,
    ZIP_UTF8 = 0x800,
};

#endif
