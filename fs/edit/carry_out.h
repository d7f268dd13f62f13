/* Writing what an attempt has planned, and bringing the tree up to date with it. */
#ifndef CKPTFS_FS_EDIT_CARRY_OUT_H
#define CKPTFS_FS_EDIT_CARRY_OUT_H

#include "fs/edit/attempt.h"

/* On failure the tree is as it was. */
int carry_out(Attempt *attempt, Err *err);

#endif
