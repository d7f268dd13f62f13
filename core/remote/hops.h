/* Guesses where a parser will read next. A format with no table of its tensors is walked from
 * header to header, and each hop over a tensor costs a request. But a model's layers repeat, and so
 * do the lengths of those hops. A wrong guess costs only the bytes that are fetched in vain. */
#ifndef CKPTFS_REMOTE_HOPS_H
#define CKPTFS_REMOTE_HOPS_H

#include "core/base/str.h"

enum { HOPS_KEPT = 128, MOST_GUESSES = 12 };

/* Ready when zeroed. */
typedef struct {
    uint64_t landed;             /* where the last hop ended */
    uint64_t lengths[HOPS_KEPT]; /* the newest first */
    size_t n;
} Hops;

/* Notes a read that is far from all others. A read before the previous one starts a new walk. */
void hops_note(Hops *hops, uint64_t off);
/* Returns the number of guesses. The longer the hops have been repeating, the more it makes. */
size_t hops_guess(const Hops *hops, uint64_t places[MOST_GUESSES]);

#endif
