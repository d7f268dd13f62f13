/* program/, whose folders are filled when they are first looked into. */
#ifndef CKPTFS_FS_TREE_PROGRAM_H
#define CKPTFS_FS_TREE_PROGRAM_H

#include "fs/tree/tree.h"

extern const Area area_program;

/* The op whose folder the link names, or NULL. */
const Op *link_op(const Link *link);
/* The variable whose folder the link names, or NULL. */
const Var *link_var(const Link *link);
/* The link of the op's or variable's folder that `link` names or lies in. NULL if there is none, or
 * if its program's structure cannot change. */
Link *link_of_member(Link *link);
/* The field that a file of program/ shows. A new file gives one if it has the name of a dtype or a
 * shape that its variable lacks. NULL for any other node. */
const Field *program_field(const Node *file);

/* Fills a folder, if it is one of program/ that nobody has looked into. */
int program_fill(Tree *tree, Node *folder, Err *err);
/* Calls `visit` for the link of each op and each variable, live or not. */
int program_visit(Tree *tree, Node *folder, void (*visit)(void *context, Link *link), void *context,
                  Err *err);

/* Binds program/, as far as it is filled, to the store's model. The folder of an op, a variable or
 * a block is bound to the part with the same identity, whatever its name has become. `was` maps the
 * address of a node to the part of a program that it showed, which must still be readable. */
int program_rebind(Tree *tree, const Map *was, Err *err);

#endif
