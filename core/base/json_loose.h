/* Finding the places where a text is JSON only as Python writes it or as people type it. */
#ifndef CKPTFS_JSON_LOOSE_H
#define CKPTFS_JSON_LOOSE_H

#include "core/base/str.h"

/* `text` is all that needs setting. */
typedef struct {
    Str text;
    size_t at;  /* how far it has been gone through */
    char quote; /* that of the string that is open there, or 0 */
    char last;  /* the byte before that, white space aside */
    char room[8];
} LooseText;

/* Bytes that the standard does not allow. */
typedef struct {
    Str found;
    const char *standard; /* what means the same; NULL for a number, such as NaN or "1." */
} Looseness;

/* Gives the next such place, or false at the end. Bytes that mean nothing even so are passed over.
 */
bool json_next_looseness(LooseText *loose, Looseness *out);

#endif
