/* Finding the tensors of another model that have the same bytes. Below an arena guard. */
#ifndef CKPTFS_LOOKALIKES_H
#define CKPTFS_LOOKALIKES_H

#include "core/model/model.h"

/* Gives each of `n` items the tensor of `other` that has its dtype, shape and bytes. It leaves NULL
 * for an item that is no tensor, has no such tensor, or has several that cannot be told apart. */
int lookalikes_find(Arena *arena, const Item *const *items, size_t n, const Model *other,
                    const Item **found, Err *err);

/* A key for a map, which is the same for tensors of one layout and hash. */
Str layout_key(Arena *arena, const Tensor *tensor, uint64_t hash);

#endif
