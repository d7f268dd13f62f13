/* What the two ways of converting share. convert.c chooses the casts. Then it edits a copy where
 * the format stays the same, or has carry.c carry the items into a new file. */
#ifndef CKPTFS_CONVERSION_H
#define CKPTFS_CONVERSION_H

#include "core/blob/meter.h"
#include "core/format/format.h"

typedef struct {
    Arena *arena;
    const Model *model;
    const Format *format;
    Export *export;
    Meter meter;
    DType *dtypes; /* by tensor index: what each is to be */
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

const char *conversion_path(const Conversion *c, const Item *item);
void conversion_remark(const Conversion *c, const Tally *tally, const char *what);
/* The tensor's elements in C order, in the dtype that it is to have. */
int conversion_bytes(const Conversion *c, const Tensor *tensor, Meter meter, Blob **out, Err *err);

#endif
