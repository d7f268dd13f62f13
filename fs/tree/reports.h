/* The files that report on the model and on the mount. */
#ifndef CKPTFS_FS_TREE_REPORTS_H
#define CKPTFS_FS_TREE_REPORTS_H

#include "fs/tree/tree.h"

/* The root and .ckptfs/, whose names are fixed. */
extern const Area area_fixed;
extern const NodeKind index_file, listing_file, status_file, log_file, control_file;

#endif
