/* The tree, as plain functions over a store: what the mount and the commands both read.
 *
 * Nothing here locks. tree_read() on a handle for which handle_is_paged() holds changes nothing,
 * so several may run at once; every other call needs the tree to itself. */
#ifndef CKPTFS_TREE_H
#define CKPTFS_TREE_H

#include "core/codec/lines.h"
#include "core/codec/npy.h"
#include "fs/tree/node.h"

/* Builds the tree over `tree->store`, which is open; the rest must be zeroed. */
int tree_build(Tree *tree, Err *err);
/* Frees every node and handle, and closes the store. */
void tree_free(Tree *tree);
/* After a commit whose store now has another model: binds each node to what it has become. The
 * links that the commit added have `drafted` set. */
void tree_rebind(Tree *tree, const Draft *draft);

int tree_lookup(Tree *tree, Node *folder, const char *name, Node **out, Err *err);
/* A path from the root, with slashes. */
int tree_resolve(Tree *tree, const char *path, Node **out, Err *err);

/* Visits what follows `position`, which starts as 0, until the visitor gives false. `next` is the
 * position to go on from. */
typedef bool (*TreeVisitor)(void *context, const char *name, Node *node, uint64_t next);
int tree_list(Tree *tree, Node *folder, uint64_t position, TreeVisitor visit, void *context,
              Err *err);
int tree_stat(Tree *tree, Node *node, struct stat *st, Err *err);
bool tree_is_writable(const Tree *tree, const Node *node);

/* Appends the value, or fails with ENODATA. */
int tree_getxattr(const Node *node, const char *name, Buf *out, Err *err);
/* Appends the names, each with its NUL. */
void tree_listxattr(const Node *node, Buf *out);

struct Handle {
    Node *node;
    Buf text; /* of a file that is made whole when it is opened */
    uint32_t text_version;
    Handle *next, *previous;
    bool writable, wrote;
    bool same_as_cached; /* the kernel may keep what it has of the file */
};

int tree_open(Tree *tree, Node *node, Handle **out, Err *err);
void tree_close(Tree *tree, Handle *handle);
/* Whether it is a file that is read in pages, and so can be cached and mapped. */
bool handle_is_paged(const Handle *handle);
/* Shortens `*len` at the end of the file. */
int tree_read(Tree *tree, Handle *handle, void *to, size_t *len, uint64_t off, Err *err);

/* If what tree_read() would give is one run of a file of the checkpoint: that file, and in `run`
 * the place and length there. Else NULL. */
Source *tree_locate(const Handle *handle, size_t len, uint64_t off, Span *run);

/* For the rest of the tree, and for edits. */

/* Room for a file's content that is computed. */
typedef struct {
    union {
        NpyFile npy;
        LinesFile lines;
    };
} ContentSpace;

/* A paged file's bytes as they are now, or NULL if it has lost them. */
Blob *node_bytes(const Node *node, ContentSpace *space);
/* Its shape and dtype as they are now. False if it lacks either. */
bool node_layout(const Node *node, Layout *out);
/* The tensor as its views show it: as it is now if that is whole, else as committed. NULL if
 * neither. */
Blob *node_values(const Node *node, Layout *out);
/* The node for one of the model's tensors, made if there is none. NULL if memory runs out. */
Node *tree_bearer(Tree *tree, const Tensor *tensor);

/* Fills a folder of program/, or brings it up to date with a new model. */
int shelf_fill(Tree *tree, Node *folder, Err *err);
/* Whether a commit can change the name of such a folder. */
bool shelf_is_renamed(const Node *folder);
/* The node that shows `subject` in a view, made if there is none. NULL if memory runs out. */
Node *view_of(Tree *tree, Node *subject, Area area);
/* The link in params/ that a name in a view's folder stands for, removed or not; or NULL. With
 * `stem`, gives the name that it has or would have there, empty if it could have none. */
Link *view_find(const Node *folder, const char *name, char stem[256]);
/* Whether a link in params/ shows in a view. */
bool view_shows(const Link *link, Area area);

#endif
