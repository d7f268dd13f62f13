/* The folders that hold what a mount could not commit. docs/storage.md gives their layout. All but
 * the last function run below an arena guard. */
#ifndef CKPTFS_FS_EDIT_UNSAVED_H
#define CKPTFS_FS_EDIT_UNSAVED_H

#include "core/store/store.h"

#define MANIFEST "manifest.json"
#define MANIFEST_FORMAT "ckptfs-unsaved"
enum { MANIFEST_VERSION = 1 };

typedef enum {
    UNSAVED_BESIDE,    /* the checkpoint */
    UNSAVED_ELSEWHERE, /* with the pending bytes, for when the checkpoint's disk takes no more */
    UNSAVED_PLACES
} UnsavedPlace;

/* The path of the checkpoint's newest such folder that was written to its end, or NULL. */
const char *unsaved_newest(Arena *arena, const Store *store);
/* Makes one that is newer than all others. */
int unsaved_make(Arena *arena, const Store *store, UnsavedPlace place, const char **out, Err *err);
/* Gives a text that tells a committed tensor or field from the same one changed. */
int unsaved_fingerprint(Arena *arena, const Tensor *tensor, const Field *field, const char **out,
                        Err *err);
void unsaved_remove(const char *folder);

#endif
