/* How names from a checkpoint are spelled: as file names, and as text for people. */
#ifndef CKPTFS_TEXT_H
#define CKPTFS_TEXT_H

#include "core/base/buf.h"

/* The longest file name that is made from a key, which leaves room for a suffix within 255. */
enum { LONGEST_NAME = 240 };

/* The length of the valid UTF-8 sequence that `s` starts with, or 0. */
size_t utf8_length(Str s);
bool utf8_valid(Str s);

/* Appends the file name of a key: percent-encoded, "%" if empty, and cut short with "%~" and a
 * hash if over-long. Different keys get different names. */
void name_encode(Buf *out, Str key);
/* Appends the key that a name spells. False if name_encode() would spell that key another way. */
bool name_decode(Buf *out, Str name);

/* Appends `s` with control characters and invalid UTF-8 as \xNN. */
void text_escape(Buf *out, Str s);
/* Appends `s` as text_escape() does, and a newline. */
void text_line(Buf *out, Str s);
/* Appends `start` as it is, and then `s` as text_line() does. */
void text_line_after(Buf *out, const char *start, Str s);
void text_unescape(Buf *out, Str s);

/* Drops the white space around `s`, and a byte-order mark before it. */
Str text_trim(Str s);
/* Takes the next run of bytes that are not in `separators` off `rest`. Empty at the end. */
Str text_token(Str *rest, const char *separators);
/* A copy with its ASCII letters in lower case. */
Str text_lower(Arena *arena, Str s);

#endif
