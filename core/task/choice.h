/* Choosing a model's tensors and values by patterns. All of this runs below an arena guard.
 *
 * A pattern is a shell glob on a path, in which '*' crosses slashes and dots. One that matches a
 * folder, or a name up to a dot, takes all that is below it. */
#ifndef CKPTFS_CHOICE_H
#define CKPTFS_CHOICE_H

#include "core/model/model.h"

typedef struct {
    const char *text;
    bool matched; /* so far, in any model */
} Pattern;
typedef VEC(Pattern) Patterns;

typedef struct {
    Patterns only, drop;
    bool values; /* a pattern that matches only values counts as one that matches */
} Choice;

/* Whether any pattern matches the path. Marks each pattern that does. */
bool patterns_match(Patterns patterns, const char *path);
/* For a message: the names in the models that are nearest to a typed one. `b` may be NULL. */
const char *hint_of_names(Arena *arena, const char *typed, const Model *a, const Model *b);

static inline bool choice_is_made(const Choice *choice)
{
    return choice->only.n || choice->drop.n;
}
/* By item index: whether it is chosen, or is a folder with something in it that is. */
const bool *choice_mark(Arena *arena, Choice *choice, const Model *model);
/* Fails with ENOENT for a pattern that has matched nothing. */
int choice_check(Arena *arena, const Choice *choice, const Model *a, const Model *b, Err *err);
/* Takes all that is not chosen out of a model that is only read. The rest keep their names. It
 * fails as choice_check() does. */
int choice_apply(Arena *arena, Choice *choice, Model *model, Err *err);

/* The length of the first `parts` parts of a path, which dots and slashes separate. */
size_t path_prefix_length(const char *path, size_t parts);

#endif
