/* torch.distributed.checkpoint: a pickle of metadata says in which range of which file each piece
 * lies, as a torch.save archive of its own. dcp.c loads it, and dcp_write.c plans it. */
#ifndef CKPTFS_TORCH_DCP_H
#define CKPTFS_TORCH_DCP_H

#include "core/format/entries.h"

#define DCP_MODULE "torch.distributed.checkpoint"

/* The spread's `own`. */
typedef struct {
    VEC(Source *) metadata; /* one, or one for each rank */
    Map files;              /* each DcpFile, by its name in the metadata */
} Dcp;

typedef struct {
    Source *source; /* NULL if it is missing from a checkpoint that is being salvaged */
    VEC(Range) ranges;
} DcpFile;

static inline int dcp_read_metadata(Arena *arena, Source *source, EntryMetadata *out, Err *err)
{
    return entries_read_metadata(arena, source, "planner_data", "storage_data", out, err);
}

int dcp_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err);

#endif
