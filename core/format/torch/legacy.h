/* torch.save before 1.6: five pickles, then each storage after a count of its elements. A plain
 * pickle holds each of its storages as such a file. */
#ifndef CKPTFS_TORCH_LEGACY_H
#define CKPTFS_TORCH_LEGACY_H

#include "core/format/torch/pickled.h"

/* Reads the fourth pickle into `object`, and sets `start` to where it starts. Reads the fifth into
 * `keys`. The storages follow the fifth. */
int legacy_read(Arena *arena, Blob *file, uint64_t *start, Pickle *object, Pickle *keys, Err *err);
/* Appends the three pickles that come first. */
int legacy_write_head(Rope *out, Err *err);
/* Appends the fifth pickle and the storages. */
int legacy_write_storages(Rope *out, int protocol, const WrittenStorage *const *storages, size_t n,
                          Err *err);
/* The Format.holds of legacy files and plain pickles. */
int legacy_holds(const Tensor *old, DType dtype, Shape shape, Err *err);

#endif
