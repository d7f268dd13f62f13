/* What the names in an op's input mean while the renaming of tensors is pending. */
#ifndef CKPTFS_FS_EDIT_INPUTS_H
#define CKPTFS_FS_EDIT_INPUTS_H

#include "fs/edit/judgement.h"

/* A format expects the names that the program has now, so this turns a tensor's new name, in the
 * value of a ruling, into its old one. It holds back an input whose name is passing from one tensor
 * to another. */
void translate_inputs(Judgement *j);

#endif
