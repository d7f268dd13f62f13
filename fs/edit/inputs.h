/* What the names in an op's input mean while the renaming of tensors is pending. */
#ifndef CKPTFS_FS_EDIT_INPUTS_H
#define CKPTFS_FS_EDIT_INPUTS_H

#include "fs/edit/judgement.h"

/* A format takes the names that the program has now. So a tensor's new name, in the value of a
 * ruling, becomes its old one. An input that names what one tensor is leaving and another taking is
 * held. */
void translate_inputs(Judgement *j);

#endif
