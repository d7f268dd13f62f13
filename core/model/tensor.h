/* A tensor: a dtype and a shape over a part of a storage. Both belong to a model or a draft. */
#ifndef CKPTFS_TENSOR_H
#define CKPTFS_TENSOR_H

#include "core/blob/blob.h"
#include "core/num/dtype.h"

typedef struct Item Item;
typedef struct Part Part;
typedef struct Tensor Tensor;

/* A run of bytes in the checkpoint, which one or more tensors look into. */
typedef struct Storage {
    Blob *blob;
    Part *part;                /* NULL for one that a draft made */
    struct Storage *next_copy; /* another copy in the checkpoint, which a write must reach too */
    Tensor *first;
    void *own;
    uint32_t index;
    bool shared;       /* more than one tensor looks into it */
    bool rewrite_only; /* its bytes in the file mean something else too, so never patch them */
} Storage;

enum {
    TENSOR_SWAPPED = 1,    /* stored big-endian */
    TENSOR_CONJUGATED = 2, /* its values are the conjugates of what is stored */
    TENSOR_NEGATED = 4,
    TENSOR_RIGID = 8,     /* the format cannot change its shape or dtype */
    TENSOR_ARRAY = 16,    /* a NumPy array, in a format that has other tensors too */
    TENSOR_UNTIED = 32,   /* it cannot be tied, though its format has ties */
    TENSOR_INNER = 64,    /* it is in a checkpoint that is embedded as bytes, so it is read-only */
    TENSOR_DOUBLED = 128, /* another shard has a tensor of its name, so it is read-only */
    TENSOR_UNCLEAR = 256, /* the file does not tell what its bytes mean, so it has no values */
};

struct Tensor {
    Shape shape;
    const int64_t *strides; /* in elements; NULL means C order */
    uint64_t offset;        /* of its first element in the storage, in bytes */
    uint64_t extent;        /* in bytes, from `offset` to the end of its furthest element */
    Storage *storage;
    Blob *bytes;          /* its elements in C order, little-endian */
    const Item *item;     /* its first name */
    const Tensor *origin; /* in a draft: the tensor that this one takes the place of */
    void *own;
    uint32_t index;
    DType dtype;
    uint16_t flags;
};

/* Why the tensor's bytes cannot change, or NULL. The tensor may be NULL. */
static inline const char *tensor_why_read_only(const Tensor *tensor)
{
    if (tensor && (tensor->flags & TENSOR_INNER))
        return "it is in a checkpoint that this one holds as bytes, so it is read-only";
    if (tensor && (tensor->flags & TENSOR_DOUBLED))
        return "another shard has a tensor of the same name, and a loader may take either; remove "
               "the one that the index does not list";
    return NULL;
}

#endif
