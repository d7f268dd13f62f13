/* A plain model of the history: what the checkpoint's files were at the end of each step. */
#ifndef CKPTFS_TEST_STATES_H
#define CKPTFS_TEST_STATES_H

#include "tests/model/bench.h"

/* The files in this folder are the oldest state. */
void states_start(const char *folder);
uint64_t states_digest(void);
/* Checks the history after what may have been a commit. A commit must have begun a step, or joined
 * an open one. */
void states_note(Bench *bench);
/* How many steps can be undone, or redone. */
size_t states_depth(Stack stack);
/* So many steps have been undone, or redone, and the files must be as they were then. */
void states_expect(Stack stack, size_t steps);

#endif
