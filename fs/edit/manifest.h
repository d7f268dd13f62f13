/* Reading the manifest of a folder of unsaved edits. It is input like any other, so each entry
 * passes the checks that the same edit would pass through the mount. All of this runs below an
 * arena guard. */
#ifndef CKPTFS_FS_EDIT_MANIFEST_H
#define CKPTFS_FS_EDIT_MANIFEST_H

#include "core/base/json.h"
#include "core/history/unsaved.h"
#include "fs/edit/editor.h"

#define MANIFEST_FORMAT "ckptfs-unsaved"
enum { MANIFEST_VERSION = 1 };

/* Gives a text that tells a committed tensor or field from the same one changed. */
int manifest_fingerprint(Arena *arena, const Tensor *tensor, const Field *field, const char **out,
                         Err *err);

/* As manifest_fingerprint(), for the ops and variables of all programs. */
const char *manifest_programs_fingerprint(Arena *arena, const Model *model);

typedef struct {
    Editor *ed;
    Tree *tree;
    Arena arena;
    const char *folder;
    Str paths; /* those of the stored items, in a mount under nest */
    Json *names, *files;
    Json *program;       /* the removals and renames in program/ */
    const char *listing; /* the fingerprint of the programs that those were made to */
    Buf *report;
    int refused;
} Restorer;

/* Finds the newest folder, and sets the fields from `folder` to `listing`. */
int manifest_read(Restorer *r, Err *err);

static inline bool entry_flag(Json *entry, const char *key)
{
    return json_is_true(json_get(entry, key));
}
static inline const char *entry_text(Json *entry, const char *key)
{
    return json_str(json_get(entry, key)).at;
}

/* Counts and reports the entry if `rc` is a failure, and returns whether it is. */
bool entry_refused(Restorer *r, Json *entry, int rc, const Err *why);
/* Shows the dict of that name, if the folder has one that is not shown. A dict that lost its last
 * tensor stayed in params/ until its mount ended, and likewise for meta/, so a manifest may name
 * it. */
int show_emptied(Tree *tree, const Node *folder, const char *name, Err *err);
/* The folder that a path is in. With `gone`, the path may lead through folders that are removed. */
int find_folder(Restorer *r, const char *path, bool gone, Node **folder, Err *err);
/* Whether the tensor or value that a node shows is as it was when the entry was saved. The node is
 * NULL if there is none. */
int check_unchanged(Restorer *r, Json *entry, const Node *node, Err *err);

#endif
