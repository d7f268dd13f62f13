/* Checking changes against the format, which knows how a program and its tensors must agree. */
#ifndef CKPTFS_FS_EDIT_AGREE_H
#define CKPTFS_FS_EDIT_AGREE_H

#include "fs/edit/judgement.h"

/* Holds back ready changes that disagree. That may leave others without their partners, so it is
 * called again for as long as it returns true. */
bool hold_disagreeing(Judgement *j);

/* Whether the declarations of the tensor in a link's place, as committed or as pending, allow a
 * layout. The link may be NULL, or have no place. It needs no arena guard. */
int check_agreement(const Tree *tree, const Link *link, const Layout *layout, bool cast, Err *err);

#endif
