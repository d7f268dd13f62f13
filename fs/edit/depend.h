/* What changes need of each other, so that those that are committed leave a whole tree and lose
 * nothing that a change which is held back still shows. */
#ifndef CKPTFS_FS_EDIT_DEPEND_H
#define CKPTFS_FS_EDIT_DEPEND_H

#include "fs/edit/judgement.h"

/* Holds back each change that depends on a change which is held back. Returns whether it held back
 * any. */
bool hold_dependents(Judgement *j);

#endif
