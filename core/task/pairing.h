/* Which item of one model stands for which of another. All of this runs below an arena guard. */
#ifndef CKPTFS_PAIRING_H
#define CKPTFS_PAIRING_H

#include "core/task/choice.h"

typedef struct {
    const char *path, *old_path; /* `old_path` is NULL unless it differs from `path` */
    const Item *a, *b;           /* NULL on the side that lacks it */
} Couple;
typedef VEC(Couple) Couples;

typedef struct {
    Arena *arena;
    const Model *models[2];
    const bool *wanted[2], *undropped[2]; /* by item index */
    const char *remark; /* a result: how tensors of different paths were paired, or why not */
} Pairing;

/* Fails as choice_check() does. */
int pairing_start(Pairing *p, Arena *arena, const Model *a, const Model *b, Choice *choice,
                  Err *err);
/* A couple is chosen if either path is wanted, and neither is dropped. */
bool pairing_chooses(const Pairing *p, const Item *a, const Item *b);

/* Gives the chosen couples of values, sorted. */
Couples pair_values(const Pairing *p);
/* Gives the chosen couples of tensors, sorted. If the models have no path in common, it pairs by a
 * prefix, or failing that by training names, if `by_training_names` allows it. */
Couples pair_tensors(Pairing *p, bool by_training_names);

#endif
