/* Telling an input that would make a cycle from one that only names a later value. */
#ifndef CKPTFS_SURGERY_CYCLE_H
#define CKPTFS_SURGERY_CYCLE_H

#include "core/model/proposal.h"

/* The proposed value of an input has been refused. If it is computed from that op's own result,
 * this puts that in `why`. */
void cycle_explain(const Proposal *proposal, const Field *slot, Err *why);

#endif
