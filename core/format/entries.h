/* A checkpoint whose files know each entry by one flat key, and whose metadata may give each key a
 * path of dicts and lists. The key is the path, joined by dots. */
#ifndef CKPTFS_ENTRIES_H
#define CKPTFS_ENTRIES_H

#include "core/format/pieces_write.h"
#include "core/pickle/pickle.h"

/* The `own` of an entry's item. The folders of a path have none. */
typedef struct {
    Str key;
    Holder object; /* for an entry that is a pickled object and no tensor */
} Entry;

typedef struct {
    Spread *spread;
    Arena *scratch;
    Map folders;
} EntryTree;

/* The metadata pickle, and its dicts of the entries, their paths and their pieces' places. */
typedef struct {
    Pickle pickle;
    Pk *entries, *paths, *places;
} EntryMetadata;

/* `paths` and `places` are the names that the framework gives those dicts. */
int entries_read_metadata(Arena *arena, Source *source, const char *paths, const char *places,
                          EntryMetadata *out, Err *err);

/* Adds the item of an entry, with the folders above it. `path` is a tuple, or NULL for a key that
 * stands at the top. */
int entries_add(EntryTree *tree, Str key, const Pk *path, ItemKind kind, Item **out, Err *err);
/* Puts the items of each list in order. With `nests`, folders can be made. */
void entries_finish(EntryTree *tree, bool nests);
/* Makes `to`, whose key and kind are set, show an inner model's item and all below it. Its tensors
 * are read-only, and the `own` of each item below is the inner one. */
int entries_adopt(Spread *spread, Item *to, const Item *from, Err *err);

/* What a draft makes of an entry. */
typedef struct {
    const Entry *old; /* NULL for a new one */
    const Item *item; /* the draft's; NULL for one that is removed */
    Str key;
    bool moves; /* it has a new path */
    void *own;  /* the format's */
} Fate;

typedef struct {
    Map of_key, with_key; /* by the old key, and by the new one */
    VEC(Fate *) all;
} Fates;

/* Fails if two entries would have one key. */
int fates_find(const Draft *draft, Fates *out, Err *err);
/* Gives a dict in a pickle's graph the new keys, and drops the entries that go. */
void fates_rekey(const Fates *fates, Pickle *pickle, Pk *dict);
/* Like fates_rekey(), for a dict of paths. It also sets the paths of moved and new entries. */
void fates_repath(const Fates *fates, Pickle *pickle, Pk *dict);
/* Like fates_rekey(), for a dict whose keys are objects with an entry's key as `attribute`. */
void fates_reindex(const Fates *fates, Pickle *pickle, Pk *dict, const char *attribute);
/* For files that are each an inner checkpoint with the same keys: gives them the draft's names and
 * values. */
int fates_write_files(const Fates *fates, const Spread *spread, SpreadWriter *w, Err *err);

/* Format.holds, for a format that takes neither a new tensor nor a new shape or dtype. */
int entries_hold_no_more(const Tensor *old, DType dtype, Shape shape, Err *err);

#endif
