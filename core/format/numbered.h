/* Shards that have no index, and are one set by their names: NAME-00001-of-00003.SUFFIX and so on.
 */
#ifndef CKPTFS_NUMBERED_H
#define CKPTFS_NUMBERED_H

#include "core/base/str.h"

typedef struct {
    Str before, after; /* what the names of the set have in common */
    int width;         /* of the number */
    unsigned long number, count;
} ShardName;

/* False if the name is not that of such a shard. */
bool shard_name_parse(const char *name, ShardName *out);

#endif
