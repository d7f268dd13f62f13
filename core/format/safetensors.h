/* safetensors: the length of a JSON header, the header, and then the data with no gaps.
 * safetensors.c loads it, and safetensors_write.c plans it. */
#ifndef CKPTFS_SAFETENSORS_H
#define CKPTFS_SAFETENSORS_H

#include "core/format/format.h"

#define METADATA "__metadata__"
#define FRAMEWORK "format" /* the key of the metadata by which transformers knows the writer */
enum { LENGTH = 8 };

/* A tensor item's `own`. */
typedef struct {
    uint64_t begin;    /* in the data */
    const char *extra; /* its fields that we do not know, each after a comma */
} Member;

/* The part's `own`. */
typedef struct {
    uint64_t header_size;
    bool has_metadata;
} File;

/* NULL for a dtype that the format does not have. */
extern const char *const safetensors_dtypes[DT_COUNT];

int safetensors_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err);
int safetensors_create(Export *export, Blob **out, Err *err);

#endif
