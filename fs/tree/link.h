/* Names, and the folders that hold them. */
#ifndef CKPTFS_FS_TREE_LINK_H
#define CKPTFS_FS_TREE_LINK_H

#include "fs/tree/node.h"

/* Returns NULL if `node` is NULL or memory runs out, which frees a node that nothing else holds. */
Link *link_add(Tree *tree, Node *folder, const char *name, Node *node, NameState state);
/* Drops the link, and all that is below it. A file that this leaves with no name and no handle
 * loses its content. */
void link_drop(Tree *tree, Link *link);
/* Gives the link another folder and name. The caller updates its state. */
int link_move(Tree *tree, Link *link, Node *folder, const char *name, Err *err);
/* As link_move(), for a user's rename: a link that has a place remembers its stored name. */
int link_rename(Tree *tree, Link *link, Node *folder, const char *name, Err *err);
/* Makes the link name another node. The caller updates its state. */
void link_point(Tree *tree, Link *link, Node *node);
/* Changes the link's state. A live name that is then just as the checkpoint has it becomes
 * NAME_STORED. */
void link_apply(Tree *tree, Link *link, NameEvent event);
/* Gives a folder's link a new node, with the links of the old one. The kernel never again looks
 * into a folder that it has seen removed, so a name that may come back cannot keep that node. */
int link_renew_folder(Tree *tree, Link *link, Err *err);

/* The folder in which the checkpoint has a link with a place. */
Node *link_home(const Tree *tree, const Link *link);
/* The name that the checkpoint has for a link with a place. */
const char *link_stored_name(const Link *link);
bool link_is_moved(const Tree *tree, const Link *link);
/* Whether the link names something other than the tensor that the checkpoint has in its place. */
bool link_is_retargeted(const Link *link);
/* A dict with both tensors and values has a folder in params/, and a mirror of it in meta/. This
 * gives the link that decides the dict's name, which is the one in params/ if there is one. */
Link *link_principal(const Tree *tree, Link *link);

/* The live link of that name, or NULL. */
Link *folder_find(const Node *folder, const char *name);
/* The last link of that name that is not live, or NULL. `is_folder` chooses between folders and
 * files. */
Link *folder_find_gone(const Node *folder, const char *name, bool is_folder);
/* Another live link that has this one's name, or NULL. Only a rebinding makes such a pair. */
Link *link_namesake(const Link *link);
/* The first link, in any state, whose order is past `order`; or NULL. */
Link *folder_after(const Node *folder, uint64_t order);
/* The loop's body may drop the link. */
#define EACH_LINK(link, folder)                            \
    for (uint64_t order_ = 0, once_ = 1; once_; once_ = 0) \
        for (Link * (link); ((link) = folder_after(folder, order_)) && (order_ = (link)->order);)
/* The model's item for a folder of params/ or meta/, or NULL for any other. */
static inline const Item *folder_item(const Node *folder)
{
    return folder->names ? folder->names->origin : NULL;
}
/* The folder that shows the same dict in the other of params/ and meta/, or NULL. */
Node *folder_across(const Tree *tree, const Node *folder);
/* The live link of that name in folder_across(), or NULL if there is none or it is a mirror. */
Link *folder_find_across(const Tree *tree, const Node *folder, const char *name);

#endif
