/* Bringing back the names in a manifest. These run below an arena guard. */
#ifndef CKPTFS_FS_EDIT_RESTORE_NAMES_H
#define CKPTFS_FS_EDIT_RESTORE_NAMES_H

#include "fs/edit/manifest.h"

/* Restores all names but the further names of new files. */
int restore_names(Restorer *r, Err *err);
/* Adds the further names of new files, once those files are restored. */
void restore_further_names(Restorer *r);

#endif
