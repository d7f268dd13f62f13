#include "core/codec/tar.h"

#include "core/base/limit.h"

#include <stdlib.h>

enum { BLOCK = 512, MOST_MEMBERS = 16 };
enum { NAME_SIZE = 100, SIZE_AT = 124, SIZE_SIZE = 12, TYPE_AT = 156, MAGIC_AT = 257 };

/* A PAX header gives the next member's size, if that is 8 GiB or more. */
static int read_extension(Span span, uint64_t *size, Err *err)
{
    char text[BLOCK + 1] = "";
    TRY(blob_read(span.blob, text, MIN(span.len, (uint64_t)BLOCK), span.off, err));
    const char *found = strstr(text, " size=");
    *size = found ? strtoull(found + strlen(" size="), NULL, 10) : 0;
    return 0;
}

int tar_find(Blob *archive, const char *name, Span *out, Err *err)
{
    char header[BLOCK], octal[SIZE_SIZE + 1] = "";
    uint64_t at = 0, extended = 0;
    for (int i = 0; i < MOST_MEMBERS && within(at, BLOCK, archive->size); i++) {
        TRY(blob_read(archive, header, BLOCK, at, err));
        if (memcmp(header + MAGIC_AT, "ustar", 5) != 0)
            break;
        memcpy(octal, header + SIZE_AT, SIZE_SIZE);
        *out = (Span){archive, at + BLOCK,
                      MIN(extended ? extended : strtoull(octal, NULL, 8), LARGEST_TENSOR)};
        extended = 0;
        if (header[TYPE_AT] == 'x' && within(out->off, out->len, archive->size))
            TRY(read_extension(*out, &extended, err));
        else if (strncmp(header, name, NAME_SIZE) == 0)
            return 1;
        at = out->off + (out->len + BLOCK - 1) / BLOCK * BLOCK;
    }
    return 0;
}
