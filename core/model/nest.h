/* A model in which the dots in names show as folders.
 *
 * It is a second tree of items over the tensors of a flat model, which it owns. A folder that
 * stands for the start of some keys is a prefix, and has ITEM_PREFIX. No format ever sees one: a
 * draft of the nested model is flattened into a draft of the flat one. All of this runs below an
 * arena guard. */
#ifndef CKPTFS_NEST_H
#define CKPTFS_NEST_H

#include "core/model/draft.h"

/* Takes `*model` over, and replaces it with its nested form. */
int model_nest(Model **model, Err *err);

/* The two drafts of one commit. */
typedef struct {
    Draft *nested, *flat;
    Map added; /* by the address of a new item of `nested`: its twin in `flat` */
} Flattening;

/* Makes the flat draft from a finished nested one, in which every new folder is a prefix. Fails
 * with EINVAL if two items would have one key. */
int nest_flatten(Draft *nested, Flattening *out, Err *err);
/* Nests the model in which the flat draft has landed, and lands the nested draft in the result.
 * With `keep_paths` each item stays where that draft has it, and empty prefixes stay too. */
int nest_land(Flattening *f, bool keep_paths, Model **next, Err *err);

/* Appends a nested model's paths as text. After a commit they may differ from the paths that
 * model_nest() would give. */
void nest_print_paths(Buf *out, const Model *model);
/* Takes `*model` over, and replaces it with a model whose keys have the paths in `text`, which
 * nest_print_paths() wrote. `landing`, a draft of the old model, lands in the new model. Returns 1.
 * If the text does not fit the model's keys, returns 0 and changes nothing. */
int nest_take_paths(Model **model, Str text, Draft *landing, Err *err);

/* What a nested model shows for an item of its flat one. Any other model gives the item itself. */
static inline const Item *model_shown(const Model *model, const Item *item)
{
    return model->flat ? model->shown[item->index] : item;
}

/* The flat model, which is the one that a format knows. */
static inline const Model *model_stored(const Model *model)
{
    return model->flat ? model->flat : model;
}

/* The flat model's item that a nested model's item shows. Any other item gives itself. */
static inline const Item *item_stored(const Item *item)
{
    return item->stored ? item->stored : item;
}

#endif
