/* What the kernel may keep of names and attributes, and telling it when they are out of date.
 *
 * A read-only mount lets it keep everything. A writable one does so only if the kernel can drop all
 * of its names at one word, as Linux can from 6.16. Dropping a single name needs the lock of its
 * folder, which a rename or a sync holds until it has its answer, so that would come too late. */
#ifndef CKPTFS_KERNEL_CACHE_H
#define CKPTFS_KERNEL_CACHE_H

#define FUSE_USE_VERSION 312

#include "fs/tree/tree.h"

#include <fuse_lowlevel.h>

typedef struct {
    enum { KEEPS_LITTLE, KEEPS_UNTIL_TOLD, KEEPS_FOREVER } keeping;
    struct fuse_session *session;
    /* A round lasts until the tree next changes. These are the nodes whose attributes the kernel
     * was given in it. They may have been freed since, so they are only numbers. */
    uint32_t round;
    VEC(fuse_ino_t) described;
    uint64_t revision; /* the tree's, in this round */
} KernelCache;

void kernel_cache_start(KernelCache *cache, const Tree *tree, struct fuse_session *session,
                        const struct fuse_conn_info *connection);
/* Called once no request is left. */
void kernel_cache_end(KernelCache *cache);

/* How many seconds the kernel may keep a node's name. It needs the tree's lock. */
double kernel_cache_name(const KernelCache *cache, const Node *node);
/* How many seconds the kernel may keep a node's attributes. It needs the tree's lock. */
double kernel_cache_attributes(KernelCache *cache, const Tree *tree, Node *node);
/* Whether the kernel may have old attributes of a file that it is opening. That is so if a lookup's
 * answer crossed with an edit, as the kernel cannot be told of a node that it does not know yet. It
 * needs the tree's lock. */
bool kernel_cache_is_suspect(const KernelCache *cache, Node *node);

/* What the kernel is to drop. */
typedef struct {
    bool names;
    VEC(fuse_ino_t) attributes;
} Outdated;

/* At the end of an edit, with the tree's lock: begins a new round if anything has changed. */
Outdated kernel_cache_take_outdated(KernelCache *cache, Tree *tree);
/* Called without the tree's lock, before the request is answered. It frees the list in
 * `outdated`. */
void kernel_cache_drop(const KernelCache *cache, Outdated outdated);
/* Called without the tree's lock, before the request is answered. */
int kernel_cache_drop_attributes(const KernelCache *cache, fuse_ino_t ino);

/* The kernel follows a removal or a rename by itself, and so need not drop all of its names for
 * one, as long as the edit does to those names just what it expects. */
typedef struct {
    Foreseen names[2]; /* for a rename, from and to */
    const Node *before[2];
} Naming;

/* Called before a removal or a rename. */
void naming_begin(Tree *tree, Naming *naming);
/* Called after the removal or rename. Returns `rc`, which is the edit's result. */
int naming_end(Tree *tree, const Naming *naming, bool exchanges, int rc);

#endif
