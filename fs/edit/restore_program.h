/* Bringing back the unsaved removals of ops and variables, and the renames of variables. */
#ifndef CKPTFS_FS_EDIT_RESTORE_PROGRAM_H
#define CKPTFS_FS_EDIT_RESTORE_PROGRAM_H

#include "fs/edit/manifest.h"

int restore_program(Restorer *r, Err *err);

#endif
