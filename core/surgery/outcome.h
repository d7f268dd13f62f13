/* Putting a surgery into a draft, and checking the result against the surgery. */
#ifndef CKPTFS_SURGERY_OUTCOME_H
#define CKPTFS_SURGERY_OUTCOME_H

#include "core/surgery/operation.h"

/* Drafts a plan that has no objections, once the proposed values are drafted. The tensors of its
 * variables are removed and renamed with them, or it fails with EINVAL. The draft may be nested. */
int outcome_draft(Draft *draft, const SurgeryPlan *plan, Err *err);
/* Readies a finished draft of a flat model for its format. Fails with EINVAL if a variable would be
 * renamed to another's name. */
int outcome_prepare(Draft *draft, Err *err);
/* `next` was loaded from the draft's files, and has its identities. Fails with EINVAL unless each
 * op that was to stay is there with the inputs that it was to have, and the ends are as planned. */
int outcome_check(const Draft *draft, const Model *next, Err *err);

#endif
