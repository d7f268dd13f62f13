/* Carrying a draft's edits into the inner checkpoints that hold the pieces. Each of those gets a
 * draft of its own, which its own format writes. */
#ifndef CKPTFS_PIECES_WRITE_H
#define CKPTFS_PIECES_WRITE_H

#include "core/format/pieces.h"

/* A file as it is to become. */
typedef struct {
    Source *file;
    Patches patches;
    Blob *content; /* set by spread_settle(); NULL after that removes the file */
} FutureFile;

typedef struct {
    Arena *arena;
    const Draft *draft;
    Map inner_of, future_of; /* by the address of an inner model, and of a source */
    VEC(struct InnerDraft *) inner;
    VEC(FutureFile *) files;
} SpreadWriter;

/* The draft of a holder's inner checkpoint, made on first use. The holder must be loaded. */
Draft *spread_inner_draft(SpreadWriter *w, const Holder *holder);
/* Brings a storage's edit to each piece that it reaches, and to all their replicas. */
int spread_write(SpreadWriter *w, const StorageEdit *edit, Err *err);
/* Ends the inner drafts, and works out the files that they change. */
int spread_settle(SpreadWriter *w, Err *err);
/* What a file is to become. After spread_settle(), any file can be given other content here. */
FutureFile *spread_future(SpreadWriter *w, Source *file);
void spread_plan(const SpreadWriter *w, Plan *plan);

/* Format.patch */
int spread_patch(const Part *part, const Draft *draft, Plan *plan, Err *err);

#endif
