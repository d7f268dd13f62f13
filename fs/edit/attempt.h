/* From the changes that are ready, through a draft, to a plan for the checkpoint's files. Nothing
 * is written and nothing in the tree changes, so the caller that edits needs no lock for any of it.
 */
#ifndef CKPTFS_FS_EDIT_ATTEMPT_H
#define CKPTFS_FS_EDIT_ATTEMPT_H

#include "fs/edit/judgement.h"

typedef enum {
    PLAN_CHANGES,
    PLAN_ALWAYS,  /* with output=, plan the copy even if nothing has changed */
    PLAN_PREVIEW, /* only the model that follows is wanted, so leave out what changes just bytes */
} PlanScope;

/* An attempt starts zeroed, but for `tree`. It must not move until attempt_free(). */
typedef struct {
    Tree *tree;
    Arena arena;
    Judgement judgement;
    Transaction transaction; /* its draft is NULL until something is drafted */
    bool planned;            /* the transaction is one that store_write() takes */
    Change *culprit;         /* after a refusal: the change that caused it, if that is known */
} Attempt;

/* The arguments are those of judge_all(). */
int attempt_judge(Attempt *attempt, Moment moment, const bool *left_out, Err *err);
int attempt_plan(Attempt *attempt, PlanScope scope, Err *err);
void attempt_free(Attempt *attempt);

/* Whether attempt_plan() failed because of what was asked, so that asking less may succeed. */
static inline bool is_refusal(int rc)
{
    return rc == -EINVAL || rc == -EEXIST;
}

#endif
