/* The guard against emptying a checkpoint by mistake. */
#ifndef CKPTFS_FS_EDIT_GUARD_H
#define CKPTFS_FS_EDIT_GUARD_H

#include "fs/edit/judgement.h"

/* Sets the judgement's `empties`. If that is true, it holds back every removal, unless the user has
 * asked for the commit. */
void guard_emptying(Judgement *j, Moment moment);

#endif
