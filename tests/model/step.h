/* One random operation, done to the editor and to the plain model alike. */
#ifndef CKPTFS_TEST_STEP_H
#define CKPTFS_TEST_STEP_H

#include "tests/model/bench.h"

typedef enum {
    LEAVES_CHECKPOINT, /* the step cannot commit */
    MAY_COMMIT,        /* the step is a flush, which commits unless under batch */
    COMMITS,
    RESETS,  /* the step checks its own result, which the plain model does not predict */
    TRAVELS, /* as RESETS, and the step may put another state in the checkpoint */
} Effect;

typedef struct {
    Bench *bench;
    Editor *ed;
    Tree *tree;
    Arena *arena;
    Plain *plain;
    uint64_t dice;
    Effect effect;
    Err err;
} Step;

/* A number below `bound`. A step draws from its own seed alone, so others can be left out. */
size_t roll(Step *s, size_t bound);
/* Prints what the step does, when a failure is being replayed. */
void narrate(const Step *s, const char *format, ...) PRINTF(2, 3);

/* Each picks a live name of some sort, or gives NULL if there is none. */
Name *pick_name(Step *s);
Name *pick_file(Step *s);
Name *pick_tensor(Step *s);
/* A path that may be free, taken or just removed, in the area of `near` unless that is NULL. */
const char *pick_path(Step *s, const Name *near);
Node *folder_of(Step *s, const char *path);

/* Checks an operation's result, and returns whether it succeeded. `posix` is the errno that any
 * folder would give, or 0. With `may_refuse`, the checkpoint may have reasons of its own to fail.
 */
bool succeeded(Step *s, int rc, int posix, bool may_refuse);

#endif
