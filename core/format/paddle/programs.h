/* Reading Paddle's programs, whichever way they are stored. */
#ifndef CKPTFS_PADDLE_PROGRAMS_H
#define CKPTFS_PADDLE_PROGRAMS_H

#include "core/format/format.h"
#include "core/format/paddle/codec.h"

/* Gives NULL if the bytes are not the start of a program. */
const ProgramCodec *codec_for(Str head);

/* `codec` may be NULL. */
int export_read_program(Arena *arena, Arena *scratch, Source *source, Program **out,
                        const ProgramCodec **codec, Err *err);
/* The variables that have records, one for each name, in the records' order. */
typedef VEC(Var *) Vars;
Vars export_stored_vars(Arena *arena, Program *const *programs, size_t n, Stored least);

#endif
