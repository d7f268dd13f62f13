/* The operands that a pickle spells as a line of text, as protocol 0 does all of them. */
#ifndef CKPTFS_PICKLE_OPERANDS_H
#define CKPTFS_PICKLE_OPERANDS_H

#include "core/blob/reader.h"
#include "core/pickle/pickle.h"

/* Reads a short line into the arena, without its newline. */
int operand_line(Arena *arena, Reader *reader, Str *out, Err *err);
/* Reads the operand of INT, LONG, FLOAT, STRING or UNICODE as a new node. */
int operand_node(Pickle *pickle, Reader *reader, int opcode, Pk **out, Err *err);

#endif
