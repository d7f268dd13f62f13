/* Planning GGUF files. */
#ifndef CKPTFS_GGUF_WRITE_H
#define CKPTFS_GGUF_WRITE_H

#include "core/format/format.h"
#include "core/format/gguf/header.h"

/* The part's `own`: its one file, or those of a split model in their order. A tensor item's `own`
 * is its GgufTensor, and a value's is its GgufKey, which is the first file's. */
typedef struct {
    GgufFile *at;
    size_t n;
} GgufFiles;

/* Format.rewrite. */
int gguf_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err);
/* Format.copy. A copy of a split model is one file. */
int gguf_copy(const Part *part, const Draft *draft, Blob **out, Err *err);
/* Format.create. */
int gguf_create(Export *export, Blob **out, Err *err);

#endif
