/* The members of a tar archive. */
#ifndef CKPTFS_TAR_H
#define CKPTFS_TAR_H

#include "core/blob/blob.h"

/* Looks for a file among the first few members. 1 if it is there, 0 if not or if this is no tar
 * archive. The span may reach past the end of an archive that is cut short. */
int tar_find(Blob *archive, const char *name, Span *out, Err *err);

#endif
