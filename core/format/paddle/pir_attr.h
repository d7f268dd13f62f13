/* The attributes of a PIR program's ops, as values. An attribute is {"#": tag, "D": data}. */
#ifndef CKPTFS_PIR_ATTR_H
#define CKPTFS_PIR_ATTR_H

#include "core/base/json.h"
#include "core/model/value.h"

/* Clears `writable` for what text cannot spell, and for an empty list, whose type is not stored. */
Value pir_attr_get(Arena *arena, Json *attr, bool *writable);
/* The value must be of the type that pir_attr_get() gave. */
void pir_attr_set(Arena *arena, Json *attr, const Value *value);

/* Gives the attribute's Field.choices. */
const char *pir_attr_choices(Json *attr);
Json *pir_ints(Arena *arena, Shape ints);
/* Makes the object {"#": tag}. */
Json *pir_tagged(Arena *arena, const char *tag);

#endif
