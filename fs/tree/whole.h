/* .safetensors/: each folder of params/ as one file, which shows what is committed. */
#ifndef CKPTFS_FS_TREE_WHOLE_H
#define CKPTFS_FS_TREE_WHOLE_H

#include "fs/tree/tree.h"

/* Called before the checkpoint changes. Whoever has a file of .safetensors/ open gets ESTALE from
 * now on, and never bytes of two states. A later lookup finds another file. */
void wholes_withdraw(Tree *tree);

#endif
