/* The second keys that Paddle's recurrent layers give their weights. An export knows a weight by
 * one key only, and a strict loader of a state dict wants both. */
#ifndef CKPTFS_PADDLE_ALIASES_H
#define CKPTFS_PADDLE_ALIASES_H

#include "core/format/format.h"

/* Adds a tie for each weight that an `rnn` op uses. A tensor that is only named like such a weight
 * gets a remark instead. */
void aliases_add(Export *export);

#endif
