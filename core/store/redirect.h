/* The mount option output=: reading one checkpoint, and committing to another. */
#ifndef CKPTFS_REDIRECT_H
#define CKPTFS_REDIRECT_H

#include "core/store/load.h"

/* Loads the bytes of `input`, which must outlive the result, as they would be at `given`, where
 * nothing may exist yet. Writes nothing. It runs below an arena guard. */
int model_redirect(Arena *arena, const Model *input, const char *given, Model **out, Err *err);

#endif
