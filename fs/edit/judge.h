/* Deciding which of the pending changes can be committed. */
#ifndef CKPTFS_FS_EDIT_JUDGE_H
#define CKPTFS_FS_EDIT_JUDGE_H

#include "fs/edit/judgement.h"

/* Judges each change by itself, and then all of them together. `left_out` is NULL, or tells by
 * their place in the list which changes to hold back.
 */
Judgement judge_all(Tree *tree, Arena *arena, Moment moment, const bool *left_out);

#endif
