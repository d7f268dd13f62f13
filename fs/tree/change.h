/* The list of pending changes, oldest first. */
#ifndef CKPTFS_FS_TREE_CHANGE_H
#define CKPTFS_FS_TREE_CHANGE_H

#include "fs/tree/tree.h"

void change_add(Tree *tree, Change *change);
void change_remove(Tree *tree, Change *change);
/* Clears the refusal of a change whose link or content has been edited again. */
void change_renew(Tree *tree, Change *change);
void change_refuse(Tree *tree, Change *change, const char *why);

/* Gives NULL for a change of content. */
static inline Link *change_link(const Change *change)
{
    return change->subject == CHANGE_OF_NAME ? (Link *)change : NULL;
}
/* Gives NULL for a change of a name. */
static inline Content *change_content(const Change *change)
{
    return change->subject == CHANGE_OF_CONTENT ? (Content *)change : NULL;
}

#define EACH_CHANGE(change, tree) \
    for (Change * (change) = (tree)->changes; (change); (change) = (change)->next)

#endif
