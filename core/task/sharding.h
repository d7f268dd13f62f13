/* Weights as a Hugging Face folder has them: one file, or shards and an index. */
#ifndef CKPTFS_SHARDING_H
#define CKPTFS_SHARDING_H

#include "core/task/conversion.h"

/* Makes the files of the export's items, which lie in no folders. */
int sharding_create(const Conversion *c, Err *err);
/* Whether a file is the weights of this name, or a shard or the index of them. */
bool sharding_names(const char *weights_name, const char *name);

#endif
