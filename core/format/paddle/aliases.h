/* The second keys that Paddle's recurrent layers give their weights. An export knows only the
 * first, and a strict loader of a state dict wants both. */
#ifndef CKPTFS_PADDLE_ALIASES_H
#define CKPTFS_PADDLE_ALIASES_H

#include "core/format/format.h"

/* Adds a tie for each weight that an `rnn` op uses. For one that is only named like such a weight,
 * it adds a remark. */
void aliases_add(Export *export);

#endif
