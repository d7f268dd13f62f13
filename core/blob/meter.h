/* Watching the bytes that long work reads, to show its progress and to stop it. */
#ifndef CKPTFS_METER_H
#define CKPTFS_METER_H

#include "core/blob/blob.h"

/* Called before each read, maybe from several threads. If the meter fails, so does the read. */
typedef int (*Meter)(uint64_t bytes, Err *err);

/* `blob` itself if `meter` is NULL. */
Blob *blob_metered(Arena *arena, Blob *blob, Meter meter);

#endif
