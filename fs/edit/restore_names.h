/* Bringing back the names in a manifest. These run below an arena guard. */
#ifndef CKPTFS_FS_EDIT_RESTORE_NAMES_H
#define CKPTFS_FS_EDIT_RESTORE_NAMES_H

#include "fs/edit/manifest.h"

/* All but the further names of new files, which the second function adds once those are there. */
int restore_names(Restorer *r, Err *err);
void restore_further_names(Restorer *r);

#endif
