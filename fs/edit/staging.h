/* Giving a file bytes of its own, which are kept in a stage until they are committed. */
#ifndef CKPTFS_FS_EDIT_STAGING_H
#define CKPTFS_FS_EDIT_STAGING_H

#include "fs/tree/tree.h"

/* Fails with EBUSY if another handle is replacing the file while this one would truncate it, or a
 * tensor that overlaps it is pending. `handle` may be NULL. */
int check_idle(const Tree *tree, const Node *node, const Handle *handle, bool truncating, Err *err);

/* Makes sure that the file has a stage, with the content that it has now. */
int need_stage(Tree *tree, Node *node, Err *err);
/* Gives the file a stage with a copy of some bytes, in place of its content. */
int replace_bytes(Tree *tree, Node *node, Blob *bytes, Err *err);
/* As replace_bytes(), for values, which are packed if `dtype` is a packed one. */
int replace_values(Tree *tree, Node *node, Blob *values, DType dtype, Err *err);
/* Sets the shape and dtype of a file that has a Content. */
void set_layout(Node *node, const Layout *layout);

/* Makes a file's bytes, shape and dtype independent of the model, for whoever still has it open or
 * under a scratch name once it is no longer the tensor or the value that it was. */
int make_backup(Tree *tree, Node *node, Err *err);
/* Begins what make_backup() does. It is called without the lock, changes nothing that can be seen,
 * and gives a stage or NULL. */
int backup_begin(Node *node, Stage **fresh, Err *err);
/* Ends what backup_begin() began, and takes its stage over. */
int backup_end(Tree *tree, Node *node, Stage *fresh, Err *err);

/* Puts zeros in the bytes of the file's stage that were never written. */
int fill_holes(Tree *tree, Node *node, Err *err);

#endif
