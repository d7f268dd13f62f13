/* Bytes as pickle protocol 2 stores them: as text, in which each byte of 0x80 or more takes two.
 * Both directions keep an index of where each block starts, so a read costs the same anywhere. */
#ifndef CKPTFS_LATIN1_H
#define CKPTFS_LATIN1_H

#include "core/blob/blob.h"

/* The `size` bytes that `text` spells. The text is not touched until the first read, which checks
 * and indexes all of it. */
Blob *latin1_decoder(Arena *arena, Span text, uint64_t size);
/* How many bytes `text` spells, which takes a pass over it. */
int latin1_length(Span text, uint64_t *size, Err *err);
/* The text that spells `bytes`, which are read once now to find its length. */
int latin1_encoder(Arena *arena, Blob *bytes, Blob **out, Err *err);

#endif
