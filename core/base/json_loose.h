/* Finding the places where a text is JSON only as Python writes it or as people type it. */
#ifndef CKPTFS_JSON_LOOSE_H
#define CKPTFS_JSON_LOOSE_H

#include "core/base/str.h"

/* The state of a scan. Set `text`, and leave the rest zeroed. */
typedef struct {
    Str text;
    size_t at;  /* how far the text has been scanned */
    char quote; /* the quote of the string that is open at `at`, or 0 */
    char last;  /* the last byte before `at` that is not white space */
    char room[8];
} LooseText;

/* Bytes that the standard does not allow. */
typedef struct {
    Str found;
    const char *standard; /* what means the same; NULL for a number, such as NaN or "1." */
} Looseness;

/* Finds the next loose place, or returns false at the end. It passes over bytes that are not even
 * loose JSON. */
bool json_next_looseness(LooseText *loose, Looseness *out);

#endif
