/* How ops, variables and blocks stay themselves from one model to the next. */
#ifndef CKPTFS_IDENTITY_H
#define CKPTFS_IDENTITY_H

#include "core/model/draft.h"

/* `next` was loaded from the files that were planned for the draft, or from another state of its
 * model's files. Each of its ops, variables and blocks gets the identity that it has in the draft's
 * model, or an unused identity if it is new. Runs below an arena guard. */
void identities_inherit(Model *next, Draft *draft);

#endif
