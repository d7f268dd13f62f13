/* One folder of a model as a file of its own. Below an arena guard. */
#ifndef CKPTFS_TASK_EXCERPT_H
#define CKPTFS_TASK_EXCERPT_H

#include "core/model/model.h"

/* Gives the bytes that `convert` would write to a file of this name, with the folder chosen and its
 * path stripped. They are read from the model, which must outlast them. */
int excerpt_convert(Arena *arena, const Model *model, const Item *folder, const char *name,
                    Blob **out, Err *err);

#endif
