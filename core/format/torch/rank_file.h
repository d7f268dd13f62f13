/* One rank's torch.save, opened for its graph, of which only what is wanted is made into items. */
#ifndef CKPTFS_TORCH_RANK_FILE_H
#define CKPTFS_TORCH_RANK_FILE_H

#include "core/format/pieces.h"
#include "core/pickle/tree.h"

typedef struct {
    Walk walk; /* it adds to the holder's model */
    Pickle pickle;
    Holder holder;
    const char *name;
} RankArchive;

/* Adds the file to the spread's files. The graph lasts as long as `scratch`. */
int rank_open(Spread *spread, Arena *scratch, const char *folder, const char *name,
              RankArchive *out, Err *err);
/* Makes an item of a node, in a folder of the holder's model. It may give NULL. */
int rank_item(RankArchive *rank, Item *folder, Str key, Pk *node, Item **out, Err *err);
/* Gives NULL if the node, which may be NULL, is no tensor. */
int rank_tensor(RankArchive *rank, Pk *node, const Tensor **out, Err *err);

#endif
