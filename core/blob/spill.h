/* Room in nameless files of $TMPDIR, or else /var/tmp, for one sparse run of bytes.
 *
 * The first few spills each get a file, and later ones share a file, so that any number of them
 * take few descriptors. A spill's bytes lie there in extents, each twice as long as the one before,
 * which never move: what was written can be read while more is being written. */
#ifndef CKPTFS_SPILL_H
#define CKPTFS_SPILL_H

#include "core/blob/blob.h"

enum { SPILL_EXTENTS = 32 };

/* Empty when zeroed. */
typedef struct {
    struct SpillFile *file;
    uint64_t extent_end[SPILL_EXTENTS]; /* in the file; 0 for one that is not reserved yet */
} Spill;

const char *spill_folder(void);

int spill_write(Spill *spill, const void *from, size_t len, uint64_t off, Err *err);
/* Where the start of a range that was written lies: a span, maybe shorter, of an open file. */
Span spill_locate(const Spill *spill, uint64_t off, uint64_t len);

/* Must come before spill_free(). Where many spills end together, retiring them all first spares
 * freeing their bytes one by one from a file that is about to close. */
void spill_retire(Spill *spill);
void spill_free(Spill *spill);

#endif
