/* params/ and meta/, which show the model's tensors and its other values. */
#ifndef CKPTFS_FS_TREE_ITEMS_H
#define CKPTFS_FS_TREE_ITEMS_H

#include "fs/tree/tree.h"

extern const Area area_params, area_meta;
/* The kind of the small files of meta/ and program/. */
extern const NodeKind value_file;

#endif
