/* What saving and restoring pending edits have in common. docs/storage.md gives the layout. */
#ifndef CKPTFS_UNSAVED_H
#define CKPTFS_UNSAVED_H

#include "core/base/json.h"
#include "fs/edit/internal.h"

#define MANIFEST "manifest.json"
#define MANIFEST_FORMAT "ckptfs-unsaved"
enum { MANIFEST_VERSION = 1 };

/* What tells a committed tensor or field from the same one changed, as text. */
int unsaved_fingerprint(Arena *arena, const Tensor *tensor, const Field *field, const char **out,
                        Err *err);

#endif
