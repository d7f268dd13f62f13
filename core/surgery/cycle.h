/* Telling an input that would make a cycle from one that only names a later value. */
#ifndef CKPTFS_SURGERY_CYCLE_H
#define CKPTFS_SURGERY_CYCLE_H

#include "core/model/proposal.h"

/* The proposed value of an op's input has been refused. If the value is computed from the op's own
 * result, this replaces `why` with a message that says so. */
void cycle_explain(const Proposal *proposal, const Field *slot, Err *why);

#endif
