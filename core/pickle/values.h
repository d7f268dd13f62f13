/* Between a pickle's plain objects and the values of meta/. */
#ifndef CKPTFS_PICKLE_VALUES_H
#define CKPTFS_PICKLE_VALUES_H

#include "core/model/value.h"
#include "core/pickle/pickle.h"

typedef struct {
    Pickle *pickle;
    Arena *arena;    /* where values are made */
    uint64_t budget; /* how much more may be looked at: shared objects must not multiply forever */
    bool writable;   /* cleared by anything that pickle_from_value() could not make again */
    /* By node id: for each string or bytes, the last `value` that it was read as a part of. */
    const Pk **holder;
    const Pk *value;
} ValueReader;

/* Fails with EFBIG once the budget is spent. */
int pickle_spend(ValueReader *reader, uint64_t amount, Err *err);
/* Returns 1 and the value if the node is a scalar, a class or call that can be shown in a line, or
 * a list of those. Returns 0 for any other node. */
int pickle_to_value(ValueReader *reader, Pk *node, Value *out, Err *err);
/* A node for `value` that has the types of `like`, which may be NULL. */
int pickle_from_value(Pickle *pickle, const Value *value, const Pk *like, Pk **out, Err *err);

#endif
