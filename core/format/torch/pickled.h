/* What all of torch's pickles have in common: tensors are calls that rebuild them from storages,
 * and storages are persistent ids whose bytes lie elsewhere. pickled.c finds the tensors, and
 * pickled_write.c makes them. */
#ifndef CKPTFS_TORCH_PICKLED_H
#define CKPTFS_TORCH_PICKLED_H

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

/* The call that rebuilds a tensor, found within any wrappers. */
typedef struct {
    Pk **callee, **args;
    Pk *parameter; /* the wrapper that makes it a Parameter, or NULL */
    Pk *call;      /* the node that holds `callee` */
} Rebuild;
bool torch_find_rebuild(Pk *node, Rebuild *out);
/* The scope's storage that a persistent id names, or NULL. */
TorchStorage *torch_storage_of(const TorchScope *scope, const Pk *persid);
Pk **torch_unwrap(Pk *node);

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
} TorchFlavor;

typedef struct {
    TorchFlavor flavor;
    Rope *out;
    VEC(WrittenStorage *)
    storages; /* a result: keyed 0, 1, ... in the order of their first mention */
} TorchOutput;

/* Writes the pickle, which is as it was read, as the draft has it. */
int torch_rewrite_pickle(const Part *part, const Draft *draft, Pickle *pickle,
                         const TorchScope *scope, TorchOutput *output, Err *err);
/* Writes a dict of the items in a folder. */
int torch_create_pickle(const Item *root, TorchOutput *output, Err *err);

#endif
