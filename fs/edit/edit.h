/* The rules for writing, as one state machine with no FUSE in it: what is valid is committed on
 * flush, what is not stays pending, and nothing is dropped in silence. docs/writing.md has them.
 *
 * One call at a time, with the tree to itself but for `share`. A refusal comes back as an errno and
 * a sentence, which the caller logs. EBUSY is worth trying again in a moment. */
#ifndef CKPTFS_EDIT_H
#define CKPTFS_EDIT_H

#include "fs/tree/tree.h"

typedef struct Editor {
    Tree tree;
    bool batch;
    size_t writers;   /* handles that are open for writing */
    bool gathering;   /* something waits for edit_gather() */
    uint64_t changes; /* counts calls that changed anything, so that a quiet second can be told */
    char *failure;    /* why the last commit failed, or NULL */
    char *restored;   /* the folder that edit_restore() read, or NULL */
    /* Optional. Called with true before a commit reads or writes, and false after: in between,
     * others may use the tree's own functions. */
    void (*share)(struct Editor *editor, bool shared);
} Editor;

/* The rest of the editor must be zeroed. Closing is needed even after a failure. */
int edit_open_store(Editor *ed, const char *path, const StoreOptions *options, Err *err);
void edit_close_store(Editor *ed);

/* Content. edit_release() frees the handle, which must be a writable one. */
int edit_open(Editor *ed, Node *node, bool truncate, Handle **out, Err *err);
int edit_write(Editor *ed, Handle *handle, const void *bytes, size_t len, uint64_t off, bool mapped,
               Err *err);
/* `handle` may be NULL. */
int edit_truncate(Editor *ed, Node *node, Handle *handle, uint64_t size, Err *err);
int edit_flush(Editor *ed, Handle *handle, Err *err);
int edit_fsync(Editor *ed, Handle *handle, Err *err);
void edit_release(Editor *ed, Handle *handle);

/* Names. */
int edit_create(Editor *ed, Node *folder, const char *name, Handle **out, Err *err);
int edit_mkdir(Editor *ed, Node *folder, const char *name, Node **out, Err *err);
int edit_unlink(Editor *ed, Node *folder, const char *name, Err *err);
int edit_rmdir(Editor *ed, Node *folder, const char *name, Err *err);
int edit_rename(Editor *ed, Node *folder, const char *name, Node *to_folder, const char *to_name,
                Err *err);
int edit_link(Editor *ed, Node *node, Node *folder, const char *name, Node **out, Err *err);

/* Shapes and dtypes. */
int edit_setxattr(Editor *ed, Node *node, const char *name, Str value, Err *err);
int edit_removexattr(Editor *ed, Node *node, const char *name, Err *err);

/* Commits all that is valid, removals too: after a quiet second, and on sync. Nothing under batch.
 */
int edit_gather(Editor *ed, Err *err);
/* The same on the user's word, under batch too. `fill_holes` takes unwritten bytes as zeros. */
int edit_commit(Editor *ed, bool fill_holes, Err *err);
/* Appends a line for each pending change, with its reason. Returns how many. */
int edit_status(Editor *ed, Buf *out, Err *err);
/* Drops what is pending at and below a path from the root. */
int edit_revert(Editor *ed, const char *path, Err *err);

/* Keeps what is pending, and backups of tensors, in <checkpoint>.unsaved, and appends what it kept
 * and what it dropped to `report`. */
int edit_save(Editor *ed, Buf *report, Err *err);
/* Brings the newest such folder back as pending changes. Returns how many entries it refused. */
int edit_restore(Editor *ed, Buf *report, Err *err);
/* Appends the path of the newest such folder, if there is one. */
void edit_find_unsaved(const Editor *ed, Buf *out);

#endif
