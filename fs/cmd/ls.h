/* What the listing of tensors in ls.c shares with the listing of prefixes in ls_depth.c. */
#ifndef CKPTFS_FS_CMD_LS_H
#define CKPTFS_FS_CMD_LS_H

#include "fs/cmd/totals.h"

typedef enum { BY_BYTES_OF_PATH, BY_NAME, BY_SIZE, BY_PLACE } LsOrder;

typedef struct {
    Listing listing;
    const Stats *stats;     /* by tensor index, or NULL */
    Total totals[DT_COUNT]; /* by dtype, with the whole model under DT_NONE */
    LsOrder order;
    size_t depth;
    bool human;
} Ls;

typedef struct {
    const char *path;
    uint64_t size, place;
} Rank;

/* A name's numbers count as numbers, and the largest size comes first. */
static inline int listing_compare(LsOrder order, Rank a, Rank b)
{
    if (order == BY_PLACE)
        return (a.place > b.place) - (a.place < b.place);
    if (order == BY_SIZE && a.size != b.size)
        return a.size < b.size ? 1 : -1;
    return strverscmp(a.path, b.path);
}

void ls_print_prefixes(Buf *out, const Ls *ls);
/* Leaves the JSON array, and the object around it, open. */
void ls_json_prefixes(Buf *out, const Ls *ls);

#endif
