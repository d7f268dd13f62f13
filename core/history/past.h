/* Reading a checkpoint's history. All of this runs below an arena guard, and writes nothing.
 *
 * Each function fails with ESTALE if another program has changed the checkpoint, with EBADMSG if
 * the history is damaged, and with ENOTSUP if a later ckptfs wrote it. */
#ifndef CKPTFS_HISTORY_PAST_H
#define CKPTFS_HISTORY_PAST_H

#include "core/history/present.h"
#include "core/history/record.h"

typedef struct {
    StepRef ref, below;
    StepFacts facts;
    uint64_t size;
    VEC(const char *) copies; /* the old files that it keeps outside the history */
} KeptStep;
typedef VEC(KeptStep) KeptSteps;

/* To a user, ESTALE, EBADMSG and ENOTSUP are refusals like any other. */
static inline int past_refusal(int rc)
{
    return rc == -ESTALE || rc == -EBADMSG || rc == -ENOTSUP ? -EINVAL : rc;
}

/* A commit may have been cut off before `present` was written, and may even have left the marks as
 * they were, within one tick of the clock. Returns true if it has added such a commit.
 * `finished` says that some commit is known to have been carried out. */
bool past_catch_up(Arena *arena, const HistoryFolder *place, Present *present, bool finished);
/* Appends the steps of a stack from its top down, but no more than `most`. A checkpoint with no
 * history has none. On damage, it has appended those above the damaged one. */
int past_list(Arena *arena, const HistoryFolder *place, Stack stack, size_t most, KeptSteps *out,
              Err *err);
/* Plans the files as they are once the top `n` steps of a stack are applied, and sets `*last` to
 * the last of them. Fails with EINVAL if there are fewer. `model` is as for delta_plan(). */
int past_plan(const HistoryFolder *place, Stack stack, size_t n, const Model *model, Plan *plan,
              KeptStep *last, Err *err);
/* Checks the top `n` steps of a stack, and estimates the size of the steps that would take them
 * back. Fails with EINVAL if there are fewer. */
int past_measure(Arena *arena, const HistoryFolder *place, Stack stack, size_t n, uint64_t *size,
                 Err *err);

#endif
