/* How ops and variables stay themselves from one model to the next. */
#ifndef CKPTFS_IDENTITY_H
#define CKPTFS_IDENTITY_H

#include "core/model/draft.h"

/* `next` was loaded from the files that were planned for the draft. Each of its ops and variables
 * gets the identity that it has in the draft's model, or if it is new, one that none there has.
 * Runs below an arena guard. */
void identities_inherit(Model *next, const Draft *draft);

#endif
