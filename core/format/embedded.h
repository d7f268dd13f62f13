/* Checkpoints that a pickle holds as bytes, such as a TorchScript archive. */
#ifndef CKPTFS_EMBEDDED_H
#define CKPTFS_EMBEDDED_H

#include "core/pickle/tree.h"

/* For Dialect.add: 1 if the node is the bytes of a checkpoint with tensors, which are then added as
 * a folder that is read-only. A checkpoint within that one is not opened. */
int embedded_add(Walk *walk, Item *folder, Str key, Pk *node, Err *err);

#endif
