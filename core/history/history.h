/* Committing so that the commit can be taken back. The invariants:
 *
 * 1. A commit's record is durable before any byte of the checkpoint changes.
 * 2. A record counts only once `present` names it, and `present` is written after the commit, with
 *    marks of the files as that left them. So a history fits the checkpoint, or is seen not to.
 * 3. A step is kept whole or not at all, and one that is not kept ends all older steps.
 * 4. No failure of the history fails a commit, but for an undo that is not forced, and a
 *    commit that empties the checkpoint. */
#ifndef CKPTFS_HISTORY_H
#define CKPTFS_HISTORY_H

#include "core/commit/commit.h"
#include "core/history/past.h"

typedef struct {
    HistoryFolder place;
    enum {
        STEP_NONE,
        STEP_OPEN, /* the next commit joins it */
        STEP_LOST, /* it cannot be undone, so its further commits need no record */
    } state;
    /* The fields below describe an open step. Its file is locked, so that nobody evicts it. */
    uint64_t id, size;
    StepRef below;
    int lock;
} History;

/* What a commit is for, and what became of its record. */
typedef struct {
    enum { TO_EDIT, TO_UNDO, TO_REDO } purpose;
    KeptStep step; /* the facts of an edit, or the step that is undone or redone */
    bool force;    /* undo even if the step could not then be redone */
    bool more;     /* another undo or redo follows at once, whose step must not be evicted */
    /* The fields below are results, which last as long as the plan's arena. */
    const char *lost;   /* why its step cannot be taken back after all, or NULL */
    const char *copies; /* the folder to which old files were moved, or NULL */
} Intent;

/* How far to go along a history. */
typedef struct {
    Stack stack;
    size_t steps;
    bool force; /* see Intent */
} Travel;

/* Refuses with EINVAL if it can be seen beforehand that some step would fail. It runs below an
 * arena guard. */
int history_check_travel(Arena *arena, const HistoryFolder *place, Travel travel, Err *err);
/* Plans the undoing or redoing of one step, and prepares the plan. `commit` has its `io` set, and
 * `model` is as for delta_plan(). It runs below an arena guard. */
int history_plan(History *history, Stack stack, const Model *model, Commit *commit, Plan *plan,
                 Intent *intent, Err *err);
/* Does what commit_run() does, and records it. `model` is the one that is edited, or NULL. It runs
 * below an arena guard. */
int history_commit(History *history, const Model *model, Commit *commit, Plan *plan, Intent *intent,
                   Err *err);
/* The next commit begins a new step. Only now are older steps evicted to make room for the step
 * that ends. */
void history_end_step(History *history);
/* Removes the checkpoint's folder of history, with all that is in it. */
int history_clear(History *history, Err *err);
/* A commit that was cut off has just been finished from its journal. This makes its record count.
 */
void history_recover(const History *history);

#endif
