/* One commit on the simulated disk, and what must hold after it whatever went wrong. */
#ifndef CKPTFS_TEST_TRIAL_H
#define CKPTFS_TEST_TRIAL_H

#include "core/store/store.h"
#include "tests/c/simulator.h"

typedef enum {
    ACT_EDIT, /* with no history */
    /* Before each of these, the checkpoint has had an earlier step. */
    ACT_STEP,
    ACT_UNDO,
    ACT_REDO,
    ACTS
} Act;

typedef struct {
    const char *name, *fixture;
    Act last; /* the scenario is tried with each act up to this one */
    bool atomic;
    bool patches;           /* it writes in place, so other loaders may see it half done */
    const char *written[2]; /* tensors that get new bytes */
    const char *renamed, *removed;
    const char *added;                    /* a new tensor. With one, every file counts as large */
    enum { FEW_FILES, MANY_FILES } files; /* with many, a commit is slow to try at every call */
} Scenario;

typedef struct {
    const Scenario *scenario;
    Act act;
    Arena *arena;
    const char *fixture, *top;
    /* The rest is set by trial_prepare(). */
    const char *folder, *checkpoint, *history;
    const char *keystone; /* the path of the model's keystone file, or NULL */
    Location location;
    uint64_t states[3]; /* as the fixture is, after the earlier step, and after the edit */
    uint64_t old, new;  /* before and after the act */
    int calls, syncs;   /* of an act that nothing goes wrong in */
    bool recorded;      /* the last act was reported done, with no word of a lost history */
    const char *broken; /* the first promise that did not hold */
} Trial;

int trial_prepare(Trial *t, Err *err);
/* Acts on a fresh copy, and returns whether that was reported done. After a passing fault it is
 * tried once more. */
bool trial_commit(Trial *t, Fault fault);
bool trial_recover(const Trial *t, Fault fault);
bool trial_has_journal(const Trial *t);
/* Returns a digest of the checkpoint as other loaders read it, ignoring any journal. A missing file
 * gives 0, and any other failure to load gives 1. */
uint64_t trial_as_others_read(const Trial *t);
/* Sets `broken` if the checkpoint, its recovery or its history is not as promised. */
void trial_judge(Trial *t, bool done);

#endif
