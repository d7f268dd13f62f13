/* Describing, opening and reading a node of any kind. */
#ifndef CKPTFS_FS_TREE_FILE_H
#define CKPTFS_FS_TREE_FILE_H

#include "fs/tree/tree.h"

/* May let go of the lock, so the caller must hold a reference to the node. */
int tree_stat(Tree *tree, Node *node, struct stat *st, Err *err);
/* May let go of the lock, as tree_stat() may. */
int tree_open(Tree *tree, Node *node, Handle **out, Err *err);
void tree_close(Tree *tree, Handle *handle);
bool tree_is_writable(const Tree *tree, const Node *node);

/* Whether the file is read in pages, and so can be cached and mapped. This needs no lock. For such
 * a file, tree_read() and tree_locate() need only a shared one. */
static inline bool handle_is_paged(const Handle *handle)
{
    return handle->node->kind->bytes;
}
/* Shortens `*len` at the end of the file. */
int tree_read(Tree *tree, Handle *handle, void *to, size_t *len, uint64_t off, Err *err);
/* If what tree_read() would give is one run of a file of the checkpoint, this gives that file, and
 * in `run` the place and length there. Otherwise it gives NULL. */
Source *tree_locate(const Handle *handle, size_t len, uint64_t off, Span *run);
/* Reads a file's bytes, for a caller that has the lock shared. A read-only tree's bytes never
 * change, so the lock is let go while the read may wait for a server. In a writable tree such a
 * read may fail with ERESTART: the caller then lets go of the lock, takes it again and starts
 * over. */
int tree_read_blob(Tree *tree, Blob *bytes, void *to, size_t len, uint64_t off, Err *err);

/* Helpers for implementing a NodeKind. */

/* The size of the file's bytes. */
int size_of_bytes(Tree *tree, Node *file, uint64_t *size, Err *err);
/* The size that the file had when it was last opened, or 0 if it is not open. */
int size_when_opened(Tree *tree, Node *file, uint64_t *size, Err *err);
/* Finds the size by printing the file. A long text is printed only once for each `version`. */
int size_of_text(Tree *tree, Node *file, uint64_t version, uint64_t *size, Err *err);
/* The file's memo if it is of this version, else NULL. */
const Memo *memo_recall(const Node *file, uint64_t version);
/* `text` may be empty where only the size is worth keeping. */
int memo_keep(Node *file, uint64_t version, uint64_t size, Str text, Err *err);

#endif
