/* What llama.cpp insists on before it will parse a file. A fault that a file has already is left
 * alone. Each check fails with EINVAL. */
#ifndef CKPTFS_GGUF_RULES_H
#define CKPTFS_GGUF_RULES_H

#include "core/format/gguf/header.h"

/* The keys by which the files of a split model know each other have this prefix. */
#define SPLIT "split."

/* Format.holds. */
int gguf_holds(const Tensor *old, DType dtype, Shape shape, Err *err);
/* Format.takes_key. */
int gguf_takes_key(const Part *part, Str key, Err *err);
/* Format.type_value. */
int gguf_type_value(Str key, Value *type, Err *err);

/* Checks a key that is new, renamed or changed, in a file that has all its keys. */
int gguf_check_key(const GgufFile *file, const GgufKey *key, Err *err);
/* Checks a file's tokenizer arrays if any array has changed, unless those of `old` fail too. */
int gguf_check_vocabulary(Arena *arena, const GgufFile *file, const GgufFile *old, Err *err);

#endif
