/* A model as it is to become. A draft lives in an arena, borrows the model and every blob that it
 * is given, and changes neither. */
#ifndef CKPTFS_DRAFT_H
#define CKPTFS_DRAFT_H

#include "core/base/ranges.h"
#include "core/blob/patch.h"
#include "core/model/model.h"
#include "core/model/surgery.h"

typedef struct {
    const Storage *storage;
    Patches patches;
    Blob *content; /* the whole storage with the patches applied; set by draft_finish() */
} StorageEdit;

typedef struct {
    const Field *field;
    Value value;
} FieldEdit;

typedef struct {
    Arena *arena;
    const Model *model;
    Item *root;    /* a copy of the model's tree, made when it is first needed */
    Item **copies; /* by the index of their origin; a removed one has no parent */
    Tensor **replacements;
    StorageEdit **edit_of; /* by storage index */
    VEC(StorageEdit *) edits;
    VEC(FieldEdit) fields; /* of programs */
    Surgery *surgeries;    /* by the index of the program; see draft_finish_programs() */
    Map shortened;         /* the model's lists that lose items */
    bool *touched;         /* by part index: more than tensor bytes changed there */
    bool reshaped;         /* some part is touched */
} Draft;

Draft *draft_new(Arena *arena, const Model *model);

/* Gives a tensor new bytes, and keeps its shape and dtype. Only the ranges in `written` can differ
 * from the old bytes; with NULL, any byte can. On failure the draft is as it was. */
int draft_write(Draft *draft, const Tensor *tensor, Blob *bytes, const Ranges *written, Err *err);
/* Makes a tensor with a storage of its own. It takes the place of `old` under all its names, or is
 * new if `old` is NULL. */
Tensor *draft_tensor(Draft *draft, const Tensor *old, DType dtype, Shape shape, Blob *bytes);

/* The draft's copy of one of the model's items. The functions that edit items take only such
 * copies and the items that draft_add() made. They borrow keys. */
Item *draft_item(Draft *draft, const Item *item);
/* The new item goes last in its folder. A key that reads as a number is stored as an integer if the
 * folder has integer keys. */
Item *draft_add(Draft *draft, Item *folder, ItemKind kind, Str key);
/* An item keeps its position within its own folder, and goes last in any other. A key that reads as
 * a number is stored as draft_add() would store it, unless `was` tells how the item's key was
 * stored when it last read as a number. */
void draft_move(Draft *draft, Item *item, Item *folder, Str key, KeyType was);
/* If the item is in a list, the items after it are numbered anew. */
void draft_remove(Draft *draft, Item *item);
void draft_set_tensor(Draft *draft, Item *item, Tensor *tensor);
void draft_set_value(Draft *draft, Item *item, Value value);
/* A program's feeds and fetches are left to its surgery. */
void draft_set_field(Draft *draft, const Field *field, Value value);
/* Takes over the surgeries, one for each program. The items are left to the caller. */
void draft_set_surgeries(Draft *draft, Surgery *surgeries);

/* Ends the editing. The functions below are for formats, which get a finished draft. */
int draft_finish(Draft *draft, Err *err);
/* Gives each program of a flat model a surgery, in which a variable is removed or renamed if its
 * tensor is. The draft must be finished. */
void draft_finish_programs(Draft *draft);
bool draft_is_empty(const Draft *draft);
/* The bytes that a storage will hold. */
Blob *draft_storage(const Draft *draft, const Storage *storage);
/* The bytes that a tensor will hold. The tensor may be the model's or the draft's. */
Blob *draft_bytes(const Draft *draft, const Tensor *tensor);
/* The copy of a model's item if it is still in the tree, else NULL. */
Item *draft_kept(const Draft *draft, const Item *item);

/* The model's tensor that a draft's tensor is, or takes the place of; NULL for a new one. */
static inline const Tensor *tensor_base(const Tensor *tensor)
{
    return tensor->storage->part ? tensor : tensor->origin;
}

#endif
