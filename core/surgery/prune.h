/* Finding the ops and variables that no output needs. */
#ifndef CKPTFS_SURGERY_PRUNE_H
#define CKPTFS_SURGERY_PRUNE_H

#include "core/model/proposal.h"

typedef struct {
    VEC(const Op *) ops;   /* without the ops in the blocks of a listed op */
    VEC(const Var *) vars; /* without the results of the listed ops */
    size_t all_ops, tensors;
    VEC(const char *) remarks; /* for the user: what they may not expect to go, or to stay */
} Pruning;

/* Works as if the proposed edits were made. Fails with EINVAL if they cannot be made, or if the
 * model cannot be pruned. */
int prune_find(const Proposal *proposal, Pruning *out, Err *err);
void prune_propose(const Pruning *pruning, Proposal *proposal);
/* Appends a sentence that says how much goes. */
void prune_print(Buf *out, const Pruning *pruning);

#endif
