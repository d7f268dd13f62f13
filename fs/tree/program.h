/* program/, whose folders are filled when they are first looked into. */
#ifndef CKPTFS_FS_TREE_PROGRAM_H
#define CKPTFS_FS_TREE_PROGRAM_H

#include "fs/tree/tree.h"

extern const Area area_program;

/* Binds program/, as far as it is filled, to the store's model. The folder of an op or a variable
 * goes on as the one with the same identity, whatever its name has become. `was` maps the address
 * of a node to the part of a program that it showed, which must still be readable. */
int program_rebind(Tree *tree, const Map *was, Err *err);

#endif
