/* Finding the changes that a format refuses only when it comes to plan them. */
#ifndef CKPTFS_FS_EDIT_BLAME_H
#define CKPTFS_FS_EDIT_BLAME_H

#include "fs/edit/judgement.h"

/* Plans ever smaller groups of the ready changes, and gives a refusal to each change that cannot
 * join those before it. Returns how many it refused. */
int blame_changes(Tree *tree, Moment moment, Err *err);

#endif
