/* Bytes in a pickle. Protocols before 3 spell them as Latin-1 text, within a call of a codec. */
#ifndef CKPTFS_PICKLE_BYTES_H
#define CKPTFS_PICKLE_BYTES_H

#include "core/pickle/pickle.h"

/* The node with the data of any kind of bytes, which is a PK_STR if they are spelled as text. NULL
 * if `node` is no bytes. */
Pk *pk_payload(Pk *node);
/* Gives a payload's first `most` bytes, or all if there are fewer. */
int payload_head(Arena *arena, const Pk *payload, size_t most, Str *out, Err *err);
/* Counts a payload's bytes, which takes a pass over them if they are spelled as text. */
int payload_size(const Pk *payload, uint64_t *size, Err *err);
/* Whether the length of the data allows for `size` bytes. */
bool payload_fits(const Pk *payload, uint64_t size);
/* The data as the pickle spells it. The result lasts as long as `arena`. */
Span payload_data(Arena *arena, const Pk *payload);
/* The bytes that the data stands for. The result lasts as long as `arena`. */
Blob *payload_bytes(Arena *arena, const Pk *payload, uint64_t size);

#endif
