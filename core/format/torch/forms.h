/* The calls by which torch pickles a tensor, and the wrappers that it puts around them. */
#ifndef CKPTFS_TORCH_FORMS_H
#define CKPTFS_TORCH_FORMS_H

#include "core/num/dtype.h"
#include "core/pickle/pickle.h"

/* The items of a storage's id. */
enum { ID_KIND, ID_CLASS, ID_KEY, ID_LOCATION, ID_COUNT, ID_VIEW };
/* The arguments that every tensor's call starts with. */
enum { ARG_STORAGE, ARG_OFFSET, ARG_SHAPE, ARG_STRIDES };

/* The tuple of a persistent id that names a storage, or NULL for any other node. */
Pk *torch_storage_id(const Pk *persid);

/* A call of a named function. For a tensor with a subclass or attributes, the function and its
 * arguments are arguments themselves. */
typedef struct {
    Pk **callee, **args;
} Rebuild;

bool torch_find_call(Pk *node, Rebuild *out);
/* Like torch_find_call(), but finds only a call that makes a dense tensor from a storage. */
bool torch_find_rebuild(Pk *node, Rebuild *out);

/* Sets the rank and the dimensions from a torch.Size or a tuple. False for any other node. */
bool torch_read_size(const Pk *node, Layout *out);

typedef enum {
    WRAPS_NOTHING,
    WRAPS_TYPED,     /* a container from C++, with its type */
    WRAPS_PARAMETER, /* its arguments are the tensor and requires_grad */
    WRAPS_IN_STATE,  /* an early Parameter or Variable, which has the tensor first in its state */
    WRAPS_DEVICE,    /* its arguments are the data, a dtype, a device and requires_grad */
} Wrapper;

/* Sets `parts` to the place of the tuple whose first item is what the node wraps. */
Wrapper torch_wrapper(Pk *node, Pk ***parts);
/* The Dialect.unwrap of torch's pickles. */
Pk **torch_unwrap(Pk *node);

#endif
