/* Helpers for the formats whose part's `own` is a Zip. */
#ifndef CKPTFS_ZIPPED_H
#define CKPTFS_ZIPPED_H

#include "core/codec/zip.h"
#include "core/format/format.h"

/* Sets the part's `own`. Salvaging finds the whole entries of an archive that has lost its
 * directory. */
int zipped_open(Model *model, Part *part, Err *err);
/* Format.update_checksums. */
int zipped_update_checksums(const Part *part, Arena *arena, Patches *patches, Err *err);
/* Format.verify. */
int zipped_verify(const Part *part, Arena *arena, StrVec *faults, Err *err);

#endif
