/* The list of all formats. */
#ifndef CKPTFS_REGISTRY_H
#define CKPTFS_REGISTRY_H

#include "core/format/format.h"

/* The formats are in the order in which they are tried, and the list ends with NULL. */
extern const Format *const formats[];

/* Whether any format gives its tensors a note of this name. */
bool formats_have_note(const char *name);

#endif
