/* The steps by which names come, go and change hands. A name that the checkpoint has keeps its
 * place when it is removed, so that a file made under it soon after is the same tensor again. */
#ifndef CKPTFS_FS_EDIT_PLACES_H
#define CKPTFS_FS_EDIT_PLACES_H

#include "fs/tree/tree.h"

/* Whether a name can be made in a folder: the folder is there, and the name is not. */
int check_absent(Tree *tree, Node *folder, const char *name, Err *err);
/* Whether a name can pass to something that does not take the place of what was removed there. */
int check_superseding(const Tree *tree, const Node *folder, const char *name, Err *err);

/* Adds a link with no place, which is new or scratch. */
int name_add(Tree *tree, Node *folder, const char *name, Node *node, Err *err);
/* Takes a live name away, as rm does. */
void name_remove(Tree *tree, Link *link);
/* Takes a live name away, with all that is below it. */
void name_remove_all(Tree *tree, Link *link);
/* Takes away a live name whose file has just been renamed over another. */
void name_vacate(Tree *tree, Link *link);
/* Called when a file could not be made under a name. If that name was just removed, this parks it:
 * the removal was half of a replacement, and must not be committed alone. */
void name_park_removed(Tree *tree, const Node *folder, const char *name);

/* A plain file takes the place of a link's file in the model, and under all names but scratch ones.
 * What is left of the old file is plain, with the bytes that it had. The link is live afterwards.
 * On failure nothing that can be seen has changed. */
int take_place(Tree *tree, Link *link, Node *file, Err *err);
/* Gives a plain file a name, and with it the place of a file that was removed there. */
int adopt_file(Tree *tree, Node *folder, const char *name, Node *file, Err *err);

#endif
