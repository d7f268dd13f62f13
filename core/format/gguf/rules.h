/* What llama.cpp insists on before it will parse a file. A fault that a file has already is left
 * alone. Each of these fails with EINVAL. */
#ifndef CKPTFS_GGUF_RULES_H
#define CKPTFS_GGUF_RULES_H

#include "core/format/gguf/header.h"

/* The keys by which the files of a split model know each other all start so. */
#define SPLIT "split."

/* The functions of the Format that have these names. */
int gguf_holds(const Tensor *old, DType dtype, Shape shape, Err *err);
int gguf_takes_key(const Part *part, Str key, Err *err);
int gguf_type_value(Str key, Value *type, Err *err);

/* A key that is new, renamed or changed, in a file that has all its keys. */
int gguf_check_key(const GgufFile *file, const GgufKey *key, Err *err);
/* The tokenizer's arrays of a file, against those that it had. */
int gguf_check_vocabulary(Arena *arena, const GgufFile *file, const GgufFile *old, Err *err);

#endif
