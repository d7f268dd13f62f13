/* The _metadata of a state_dict, which gives each module's version under the module's name. A
 * module that finds none there takes its keys for those of version 1, and may not load them. */
#ifndef CKPTFS_TORCH_VERSIONS_H
#define CKPTFS_TORCH_VERSIONS_H

#include "core/pickle/tree.h"

/* After an edit is applied: gives each module whose keys were renamed its version under its new
 * name too. */
void versions_follow_renames(const Edit *edit);

#endif
