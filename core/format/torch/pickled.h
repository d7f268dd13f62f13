/* What all of torch's pickles have in common: tensors are calls that rebuild them from storages,
 * and storages are persistent ids whose bytes lie elsewhere. pickled.c finds the tensors, and
 * pickled_write.c makes them. */
#ifndef CKPTFS_TORCH_PICKLED_H
#define CKPTFS_TORCH_PICKLED_H

#include "core/format/torch/forms.h"
#include "core/pickle/tree.h"

typedef struct {
    Str key;
    size_t width;     /* of the elements that its size is counted in */
    uint64_t size;    /* in bytes */
    Storage *storage; /* set by the container, or left NULL if its bytes are lost */
} TorchStorage;

/* One pickle's storages. It lives in the model's arena. */
typedef struct {
    VEC(TorchStorage *) storages; /* in the order of their first mention */
    Map by_key;
    uint32_t root_mapping;
    bool big_endian;
} TorchScope;

int torch_find_storages(Model *model, const Pickle *pickle, TorchScope *out, Err *err);
/* A walk that knows torch's objects. The storages must have their bytes by now. */
Walk torch_walk(Model *model, Part *part, Pickle *pickle, TorchScope *scope);
/* Walks the whole pickle. */
int torch_load_pickle(Model *model, Part *part, Pickle *pickle, TorchScope *scope, Err *err);

/* The scope's storage that a persistent id names, or NULL. */
TorchStorage *torch_storage_of(const TorchScope *scope, const Pk *persid);
/* The dtype of the elements that the class of a storage counts, or DT_NONE. */
DType torch_storage_dtype(const Pk *class);

/* A storage in a pickle that has been written. */
typedef struct {
    const char *key;
    const TorchStorage *old; /* NULL for a new one */
    Blob *content;
    size_t width;
} WrittenStorage;

typedef enum {
    FLAVOR_PYTHON,
    FLAVOR_LEGACY, /* its ids have a sixth item */
    FLAVOR_CPP,    /* every dtype has a storage class */
    FLAVOR_ARRAYS, /* it has no storages, so a new tensor is a NumPy array */
} TorchFlavor;

typedef struct {
    TorchFlavor flavor;
    Rope *out;
    /* Optional: makes something else of each storage's persistent id, just before it is written. */
    int (*inline_storage)(Pickle *pickle, Pk *persid, const WrittenStorage *storage, Err *err);
    /* If this is not 0, old storages keep their keys, and new ones are numbered from here.
     * Otherwise all are numbered from 0. */
    uint64_t free_key;
    VEC(WrittenStorage *) storages; /* a result: in the order of their first mention */
} TorchOutput;

/* Applies the draft to a pickle that is as it was read, and writes the result. */
int torch_rewrite_pickle(const Part *part, const Draft *draft, Pickle *pickle,
                         const TorchScope *scope, TorchOutput *output, Err *err);
/* Writes the items in a folder. */
int torch_create_pickle(const Item *root, TorchOutput *output, Err *err);

#endif
