/* Judging one change by itself. These run below an arena guard, and set `why` unless the verdict is
 * READY or IGNORED. */
#ifndef CKPTFS_FS_EDIT_ALONE_H
#define CKPTFS_FS_EDIT_ALONE_H

#include "fs/edit/judgement.h"

/* For a small file, this sets `value`. */
Verdict judge_content(const Tree *tree, Arena *arena, const Node *file, Value *value, Err *why);
/* `quiet` says that the quiet second has passed, for which removals wait. */
Verdict judge_name(const Tree *tree, Link *link, bool quiet, Err *why);

#endif
