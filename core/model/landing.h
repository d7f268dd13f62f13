/* Finding each item of a draft in the model that follows it. All of this runs below an arena
 * guard. */
#ifndef CKPTFS_LANDING_H
#define CKPTFS_LANDING_H

#include "core/model/draft.h"

/* Sets `landed` in the draft's items. Fails with EINVAL if `next` is not what the draft asks for.
 */
int draft_land(Draft *draft, const Model *next, Err *err);
/* Lands a draft that has no edits in a model that was not made from it. A tensor lands only on a
 * tensor of its layout that no other has taken. An item that does not land leaves the draft. */
void draft_land_loosely(Draft *draft, const Model *next);
/* Gives the next model the draft's empty folders, for a format that cannot store them. */
int draft_add_empty_folders(Draft *draft, Model *next, Err *err);

#endif
