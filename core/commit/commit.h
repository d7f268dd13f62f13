/* The commit engine: the only code that changes a checkpoint.
 *
 * It patches if no byte of any file moves, the storage allows and no other program has the file
 * open, and otherwise replaces. A patch may lengthen or shorten a large file. Its invariants:
 *
 * 1. Success is reported only when the new state is durable.
 * 2. No byte or name of the checkpoint changes until all that is needed to finish is durable: the
 *    journal, and any new files. One replaced file needs no journal, as one rename installs it.
 * 3. A patch's witness is durable before any other old byte is changed or cut off. So recovery can
 *    tell, from the witness and the size, a file that the patch never touched, or another file.
 * 4. While some of several files are old and some new, the keystone is not at its name.
 * 5. A journal is removed only after its work is durable.
 * 6. A failed sync is never tried again. After a failure that leaves the checkpoint changed, the
 *    journal stays, and the caller must not commit again. */
#ifndef CKPTFS_COMMIT_H
#define CKPTFS_COMMIT_H

#include "core/commit/io.h"
#include "core/commit/plan.h"

/* When a file that could be patched is replaced all the same. */
typedef enum { REPLACE_IF_IN_USE, REPLACE_ALWAYS, REPLACE_NEVER } Replacing;

typedef struct {
    const Io *io;
    const char *journal; /* its path */
    Replacing replacing;
    /* The fields below are results. */
    const char *remark; /* how other programs' use of a file affected the commit, or NULL */
    bool replaced;
    bool retracted;  /* it failed, and the files have their old bytes but new dates */
    bool unfinished; /* it failed after the checkpoint began to change */
} Commit;

/* Drops the files that would not change, and finds out whether the rest can be patched. Fails
 * with EEXIST if the name of a new file is taken. */
int commit_prepare(Commit *commit, Plan *plan, Err *err);
/* Carries out a prepared plan. Each old file is left in source_begin_commit() if this succeeds or
 * is unfinished. The descriptors that it puts in the plan close with the plan's arena, unless the
 * caller takes them and leaves -1. */
int commit_run(Commit *commit, Plan *plan, Err *err);

#endif
