/* Helpers for the formats whose shards are whole checkpoints of another format. */
#ifndef CKPTFS_PARTS_H
#define CKPTFS_PARTS_H

#include "core/format/format.h"

/* Loads a shard as one more part. */
int parts_load(Model *model, const char *folder, const char *name, Err *err);
/* Makes one tree of the shards, once all are loaded. */
void parts_merge(Model *model);

#endif
