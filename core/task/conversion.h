/* What the two ways of converting share. rearrange.c chooses and renames the items, and convert.c
 * chooses the casts. Then convert.c edits a copy if the format stays the same, or else carry.c
 * carries the items into a new file. */
#ifndef CKPTFS_CONVERSION_H
#define CKPTFS_CONVERSION_H

#include "core/task/request.h"

typedef struct {
    Arena *arena;
    const Model *model;
    const Format *format;
    Export *export;
    Request *request;
    Converted *out;
    Draft *draft;     /* the items that are chosen, where they are to be */
    bool *transposed; /* by the index of the model's item */
    bool in_place;    /* the input's own format can take that draft */
    DType *dtypes;    /* by tensor index: what each is to be */
} Conversion;

/* Things of one kind that the user is told of: how many, and the first. */
typedef struct {
    size_t count;
    const Item *first;
} Tally;

static inline void tally_add(Tally *tally, const Item *item)
{
    tally->first = tally->count++ ? tally->first : item;
}

/* The path that an item of the model or the draft has in the input. */
const char *conversion_path(const Conversion *c, const Item *item);
void conversion_remark(const Conversion *c, const Tally *tally, const char *what);
/* A tensor with a storage of its own, for one of the draft's items: transposed if it is to be, and
 * in the dtype that it is to have. */
int conversion_tensor(const Conversion *c, const Item *item, Meter meter, Tensor *out, Err *err);
/* Notes that a draft's item is written as `made`, which is in a tree of its own or the same draft.
 */
void conversion_note(const Conversion *c, const Item *item, const Item *made);

#endif
