/* The guard against emptying a checkpoint by mistake. */
#ifndef CKPTFS_FS_EDIT_GUARD_H
#define CKPTFS_FS_EDIT_GUARD_H

#include "fs/edit/judgement.h"

/* Sets the judgement's `empties`. If that is so, and the user has not given the word, it holds back
 * every removal. */
void guard_emptying(Judgement *j, Moment moment);

#endif
