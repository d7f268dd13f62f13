/* The editor: the rules for writing, with no FUSE in them. What is valid is committed on flush,
 * what is not stays pending, and nothing is dropped in silence. docs/writing.md has the rules.
 *
 * The functions whose names start with edit_ are called one at a time, with the tree's lock. A
 * refusal comes back as an errno and a sentence, which the caller logs. EBUSY is worth trying again
 * in a moment. */
#ifndef CKPTFS_FS_EDIT_EDITOR_H
#define CKPTFS_FS_EDIT_EDITOR_H

#include "fs/tree/tree.h"

/* The kinds of log line that `status` and `umount` repeat. */
typedef enum { REMARK_NO_UNDO, REMARK_COPIES, REMARK_REWRITES, REMARKS } Remark;

typedef struct {
    Tree tree;
    bool batch;
    size_t writers;         /* handles that are open for writing */
    uint64_t gathered;      /* the tree's revision when all that was valid was last committed */
    char *failure;          /* why the last commit failed, or NULL */
    Summary committed;      /* what the last commit changed */
    unsigned rewrites;      /* of large files, in a row */
    char *remarks[REMARKS]; /* the last of each kind, or NULL */
    char *restored;         /* the folder that edit_restore() read, or NULL */
} Editor;

/* The editor must be zeroed, but for `batch` and the tree's owner. This needs no lock. */
int editor_open(Editor *ed, const char *path, const StoreOptions *options, Err *err);
/* Must be called even if editor_open() failed. This needs no lock. */
void editor_close(Editor *ed);

#endif
