/* A Hugging Face folder: weights under a standard name, a config, and other small files, which are
 * the weights' companions. A trainer leaves its own state there too. Below an arena guard. */
#ifndef CKPTFS_HUB_H
#define CKPTFS_HUB_H

#include "core/format/format.h"

/* The stem of a file that is such weights, a shard or an index of them. NULL for any other name. */
const char *hub_weights_stem(const char *name);
bool hub_is_trainers(const char *name);
/* Whether the name is that of a config, a tokenizer, a text or a picture, and so of no checkpoint.
 */
bool hub_is_companion(const char *name);
/* Refuses weights of this name, or their index, if others in the folder would hide them. With
 * `replaces`, those of their own format are to be removed. */
int hub_check_rivals(Arena *arena, const char *folder, const char *name, bool replaces, Err *err);
/* The folder, if the model is the weights of one that has a config, else NULL. */
const char *hub_folder_of(Arena *arena, const Model *model);
/* Whether that config leaves the output layer tied to the embedding. */
bool hub_ties_heads(Arena *arena, const Model *model);

typedef struct {
    const Io *io;       /* NULL to copy nothing, and only tell; a server's files are fetched */
    const char *folder; /* where they go */
    DType dtype;        /* that the config is to give, or DT_NONE */
    bool replace;       /* those that are there already; otherwise those stay */
} CompanionCopy;

/* Copies each companion, whole or not at all. The export, which may be NULL, is told what was left.
 */
int hub_copy_companions(Arena *arena, const Model *model, CompanionCopy copy, Export *export,
                        Err *err);

/* Whether a tensor's key is one by which such a model names a tied output layer. */
bool hub_is_head(Str key);

#endif
