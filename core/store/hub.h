/* A Hugging Face folder: weights under a standard name, a config, and other small files, which are
 * the weights' companions. A trainer leaves its own state there too. All of this runs below an
 * arena guard. */
#ifndef CKPTFS_HUB_H
#define CKPTFS_HUB_H

#include "core/format/format.h"

/* The stem of a standard name for weights, for a shard or for their index. It is NULL for any other
 * name. */
const char *hub_weights_stem(const char *name);
bool hub_is_trainer_state(const char *name);
/* Whether the name is that of a config, a tokenizer, a text or a picture, and so of no checkpoint.
 */
bool hub_is_companion(const char *name);
/* Refuses weights of this name, or their index, if others in the folder would hide them. With
 * `replaces`, other weights of the same format do not count, as they are to be removed. */
int hub_check_rivals(Arena *arena, const char *folder, const char *name, bool replaces, Err *err);
/* The model's folder, if the model is the weights of a folder that has a config, or else NULL. */
const char *hub_folder_of(Arena *arena, const Model *model);
/* Whether the config in the model's folder leaves the output layer tied to the embedding. */
bool hub_ties_heads(Arena *arena, const Model *model);

typedef struct {
    const Io *io;       /* NULL to copy nothing, and only tell; a server's files are fetched */
    const char *folder; /* where the companions go */
    DType dtype;        /* the dtype that the config is to give, or DT_NONE */
    bool replace;       /* whether to replace files that are there already */
} CompanionCopy;

/* Copies each companion, whole or not at all. The export, which may be NULL, is told what was left
 * out. */
int hub_copy_companions(Arena *arena, const Model *model, CompanionCopy copy, Export *export,
                        Err *err);

/* Whether a tensor's key is one by which a Hugging Face model names a tied output layer. */
bool hub_is_head(Str key);

#endif
