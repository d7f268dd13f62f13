/* Other places for the entries of a large ZIP archive, so that rewriting it copies little. `file`
 * is the old archive. Every byte of the result belongs to an entry, so that a reader that goes from
 * front to back finds what the directory lists. */
#ifndef CKPTFS_ZIP_PLACES_H
#define CKPTFS_ZIP_PLACES_H

#include "core/codec/zip.h"

/* Whether every entry that lies in the file is to stay where it is. */
bool zip_moves_nothing(const ZipWriter *writer, const Blob *file);

/* Leaves each entry that lies in the file where it is, and puts the others after them. The writer's
 * first entry goes in front if it fits there. A gap becomes padding or, if it is long, an entry of
 * zeros in `gap_folder`. Returns false, and changes nothing, if there is no room for a header, or
 * gaps would be over a tenth of the archive. */
bool zip_keep_places(ZipWriter *writer, const Blob *file, Str gap_folder);
bool zip_is_gap(const ZipEntry *entry, Str gap_folder);

/* Pads each long entry so that it keeps its offset within a SHARED_BLOCK, which lets a filesystem
 * share its data. */
void zip_keep_blocks(ZipWriter *writer, const Blob *file);

#endif
