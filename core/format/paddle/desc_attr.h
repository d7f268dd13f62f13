/* The attributes of a ProgramDesc's ops, as values. */
#ifndef CKPTFS_DESC_ATTR_H
#define CKPTFS_DESC_ATTR_H

#include "core/format/paddle/proto.h"
#include "core/model/value.h"

enum { ATTR_BLOCK = 8, ATTR_BLOCKS = 10, ATTR_VAR = 13, ATTR_VARS = 14 };

/* Clears `writable` for references to blocks and variables, and for what text cannot spell. */
Value desc_attr_get(Arena *arena, const Pd__Attr *attr, bool *writable);
/* Gives the attribute's Field.choices. */
const char *desc_attr_choices(const Pd__Attr *attr);
/* The value must be of the type that desc_attr_get() gave. */
void desc_attr_set(Arena *arena, Pd__Attr *attr, const Value *value);

#endif
