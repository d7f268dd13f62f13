/* .ckptfs/log, which forgets its older half when it is full. */
#ifndef CKPTFS_FS_TREE_LOG_H
#define CKPTFS_FS_TREE_LOG_H

#include "fs/tree/tree.h"

/* Adds a line, after the path of `about` unless that is NULL. */
void tree_log(Tree *tree, const Node *about, const char *format, ...) PRINTF(3, 4);

#endif
