/* Under -o nest, several paths spell one key: a/b and a.b both lead to the key "a.b". These
 * functions change nothing, and the caller that edits needs no lock for them. */
#ifndef CKPTFS_FS_EDIT_KEYS_H
#define CKPTFS_FS_EDIT_KEYS_H

#include "fs/tree/tree.h"

static inline bool tree_nests(const Tree *tree)
{
    return tree->store.model->flat;
}

/* Whether the link is a folder that stands for the start of some keys, and for no dict. */
bool link_is_prefix(const Tree *tree, const Link *link);
/* Whether the link is a prefix that no stored key starts with, so that a change to it is no
 * edit. */
bool link_is_empty_prefix(const Tree *tree, const Link *link);
/* Fails with EEXIST if a name would be a second path for a key. `moved` is the link that is to
 * have the name, or NULL for a new file. */
int check_key_free(const Tree *tree, const Node *folder, const char *name, const Link *moved,
                   Err *err);

#endif
