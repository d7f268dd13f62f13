/* Between a pickle's graph and a model's items: walk.c makes the items, and edit.c changes a graph
 * to agree with a draft of them. A format adds what is its own through a dialect.
 *
 * The graph is not kept once it is walked. An item remembers its place by node ids, and an edit
 * works on the same bytes read afresh. */
#ifndef CKPTFS_PICKLE_TREE_H
#define CKPTFS_PICKLE_TREE_H

#include "core/model/draft.h"
#include "core/pickle/numpy.h"
#include "core/pickle/values.h"

/* Where a node is: the item at `position` of a tuple, list or dict. No container means the root. */
typedef struct {
    Pk *container;
    size_t position;
} Slot;

/* What an item's `own` points to. Each id is one more than the node's, and 0 for none. */
typedef struct {
    uint32_t node, container, position;
    uint32_t mapping; /* of a folder: what takes its new entries */
} Place;

/* Pk.marks */
enum { MARK_ON_PATH = 1, MARK_SEEN = 2, MARK_SEEN_TWICE = 4, MARK_EDITED = 8 };

typedef struct Walk Walk;
typedef struct Edit Edit;

typedef struct {
    /* Optional: gives the slot in which a wrapper holds what it stands for, or NULL if the node is
     * no wrapper. */
    Pk **(*unwrap)(Pk *node);
    /* Optional: if the node is one of the format's own, adds at most one item for it and returns 1.
     * Returns 0 for any other node. */
    int (*add)(Walk *walk, Item *folder, Str key, Pk *node, Err *err);
    /* Optional: makes a tensor's node hold what the draft has for it. */
    int (*update)(Edit *edit, Pk *node, const Tensor *tensor, Err *err);
    /* Optional: makes the wrappers around a tensor, from `outer` in, agree with its new dtype. */
    void (*retype)(Edit *edit, Pk *outer, DType dtype);
    /* Makes the node for a tensor that has none in this pickle. */
    int (*create)(Edit *edit, const Item *item, Pk **out, Err *err);
    bool bfloat16_as_uint16; /* in NumPy arrays */
} Dialect;

struct Walk {
    Model *model;
    Part *part;
    Pickle *pickle;
    const Dialect *dialect;
    void *context;
    bool frozen; /* nothing that is found can be renamed, added to or given a new value */
    /* The rest is the walk's own. */
    ValueReader values;
    Tensor **tensor_of; /* by node id */
    size_t depth, strays;
    uint32_t root_mapping; /* set by walk_root(), for Edit.root_mapping */
};

void walk_start(Walk *walk);
/* Adds the items for the pickle's root to the model's. */
int walk_root(Walk *walk, Err *err);
/* Adds the item for what is in a slot, under `key`, which is copied. `*out` may be left NULL. */
int walk_slot(Walk *walk, Item *folder, Str key, Slot slot, Item **out, Err *err);
/* Lets a dialect add an item. The key is copied. */
Item *walk_add_item(Walk *walk, Item *folder, ItemKind kind, Str key);
/* Returns 1, or 0 if the node contains itself. */
int walk_enter(Walk *walk, Pk *node, Err *err);
void walk_leave(Walk *walk, Pk *node);
int walk_key(Walk *walk, Pk *key, size_t index, Str *out, Err *err);
/* Adds the entries of a dict, which cannot be renamed. */
int walk_entries(Walk *walk, Item *folder, Pk *dict, Err *err);
/* Adds the tensors that no path led to, for which `is_tensor` holds or that are arrays. */
int walk_strays(Walk *walk, bool (*is_tensor)(Walk *walk, Pk *node), Err *err);
/* Reports the data that may be a tensor's and is not shown. It is the last step of a walk, and is
 * in unshown.c. A dialect must have put MARK_SEEN on each payload that it has made tensors of. */
int walk_unshown(Walk *walk, Err *err);

struct Edit {
    const Part *part;
    const Draft *draft; /* NULL when a pickle is made from nothing */
    Pickle *pickle;
    const Dialect *dialect;
    void *context;
    uint32_t root_mapping;
    /* The rest is the edit's own. */
    Map made; /* the nodes of tensors that had none */
    const Pk *array_like;
    bool sought_array_like;
};

/* Changes the graph, as it was read, to what the draft has. */
int edit_apply(Edit *edit, Err *err);
/* Makes the pickle's root of the items in a folder. */
int edit_build(Edit *edit, const Item *root, Err *err);
/* The node of an item's key. A string is the kind of string that `like` is, if it can be. */
Pk *edit_key(Pickle *pickle, const Item *item, const Pk *like);
/* Lets a dialect make a NumPy array for a tensor. */
int edit_new_array(Edit *edit, const Tensor *tensor, Pk **out, Err *err);
Blob *edit_bytes(const Edit *edit, const Tensor *tensor);

/* Gives the slot of the node that is left once every wrapper is off. */
Pk **dialect_unwrap(const Dialect *dialect, Pk **slot);

#endif
