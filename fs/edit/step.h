/* Commits as steps of the checkpoint's history. */
#ifndef CKPTFS_FS_EDIT_STEP_H
#define CKPTFS_FS_EDIT_STEP_H

#include "fs/edit/attempt.h"
#include "fs/edit/editor.h"

/* Carries out an attempt as part of the present step, and logs what the user should know of it. */
int step_commit(Editor *ed, Attempt *attempt, Err *err);

static inline bool edit_is_in_step(const Editor *ed)
{
    return ed->tree.store.history.state != STEP_NONE;
}
/* The next commit begins a new step. */
void edit_end_step(Editor *ed);
/* Appends the editor's remarks, a line for each. */
void edit_remarks(const Editor *ed, Buf *out);

#endif
