/* Pruning with no mount: a checkpoint in place, or a model that is then converted. Below an arena
 * guard. */
#ifndef CKPTFS_TASK_PRUNING_H
#define CKPTFS_TASK_PRUNING_H

#include "core/store/store.h"

/* Prunes a checkpoint as one step of its history, and adds sentences for the user to `report`. */
int prune_unmounted(Arena *arena, const char *path, const StoreOptions *options, StrVec *report,
                    Err *err);

/* The values of --feeds and --fetches, as they were typed. Each lists names with commas between
 * them, and a name may be followed by a layout, as in "h=float32[batch,3]". */
typedef struct {
    StrVec feeds, fetches;
} TypedEnds;

/* Gives the model with those inputs and outputs, and pruned. The result reads from `model`, and
 * lasts as long as the arena. */
int prune_to_ends(Arena *arena, const Model *model, const TypedEnds *ends, StrVec *report,
                  const Model **out, Err *err);

#endif
