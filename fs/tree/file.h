/* Describing, opening and reading a node of any kind. */
#ifndef CKPTFS_FS_TREE_FILE_H
#define CKPTFS_FS_TREE_FILE_H

#include "fs/tree/tree.h"

/* These two may let go of the lock, so the caller holds a reference to the node. */
int tree_stat(Tree *tree, Node *node, struct stat *st, Err *err);
int tree_open(Tree *tree, Node *node, Handle **out, Err *err);
void tree_close(Tree *tree, Handle *handle);
bool tree_is_writable(const Tree *tree, const Node *node);

/* Whether it is a file that is read in pages, and so can be cached and mapped. This needs no lock,
 * and for such a file the next two need only a shared one. */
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
 * change, so it lets go of the lock while it may have to wait for a server. Any other tree's read
 * may fail with ERESTART then: the caller lets go of the lock, takes it again and starts over. */
int tree_read_blob(Tree *tree, Blob *bytes, void *to, size_t len, uint64_t off, Err *err);

/* For the kinds of file. */

/* Three ways to find a size: from the file's bytes, from its last opening, and by printing it. A
 * long text is printed only once for each `version`. */
int size_of_bytes(Tree *tree, Node *file, uint64_t *size, Err *err);
int size_when_opened(Tree *tree, Node *file, uint64_t *size, Err *err);
int size_of_text(Tree *tree, Node *file, uint64_t version, uint64_t *size, Err *err);
/* Its memo if that is of this version, else NULL. */
const Memo *memo_recall(const Node *file, uint64_t version);
/* `text` may be empty where only the size is worth keeping. */
int memo_keep(Node *file, uint64_t version, uint64_t size, Str text, Err *err);

#endif
