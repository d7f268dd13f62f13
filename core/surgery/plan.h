/* From the edits that are proposed for a model's programs to what a commit does to them. All of
 * core/surgery runs below an arena guard, and allocates in the proposal's or the draft's arena. */
#ifndef CKPTFS_SURGERY_PLAN_H
#define CKPTFS_SURGERY_PLAN_H

#include "core/surgery/operation.h"

/* Begins the work on one program, as far as its flow and its ends. */
int operation_begin(const Proposal *proposal, const Program *program, SurgeryPlan *plan,
                    Operation *out, Err *err);
/* Fails with EINVAL only if a program cannot be worked on at all. */
int surgery_plan(const Proposal *proposal, SurgeryPlan *out, Err *err);

#endif
