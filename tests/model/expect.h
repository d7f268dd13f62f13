/* Comparing the tree with the plain model, and with the checkpoint. A difference is a finding. */
#ifndef CKPTFS_TEST_EXPECT_H
#define CKPTFS_TEST_EXPECT_H

#include "tests/model/bench.h"

/* The tree shows what the model has. If there has been a commit, that may have done what
 * docs/writing.md says: moved or removed values with their folders, numbered a list anew, written a
 * value in its shortest form, and changed tensors that share a storage. */
void expect_shown(Bench *bench, const Plain *wanted, const Plain *found, bool committed);
/* A second tree, of the checkpoint loaded afresh, has all that is not pending in this one. */
void expect_stored(Bench *bench, const Plain *shown);
/* Every file that is not scratch has come back from a folder of unsaved edits. `split_anew`
 * is for a mount under nest that had nothing to restore. */
void expect_restored(const Plain *before, const Plain *after, bool split_anew);

#endif
