/* The ways in which convert renames paths. All of this runs below an arena guard. */
#ifndef CKPTFS_RENAMING_H
#define CKPTFS_RENAMING_H

#include "core/format/format.h"

#include <regex.h>

typedef enum { BY_STRIPPING, BY_PREFIXING, BY_SUBSTITUTING, BY_EQUAL_BYTES } RenamingKind;

typedef struct {
    RenamingKind kind;
    const char *text;  /* as it was typed */
    const Model *like; /* for BY_EQUAL_BYTES: the model whose names are taken */
    /* For BY_SUBSTITUTING. */
    regex_t *pattern;
    const char *replacement;
    bool every;
} Renaming;

/* Fails with ENOEXEC unless the text is "s/REGEX/NEW/", as `sed -E` takes it. */
int renaming_parse(Arena *arena, Renaming *renaming, Err *err);

/* An item that has no others in it, or moves as a whole, and the path that it has by now. */
typedef struct {
    const Item *item;
    const char *path;
} Leaf;
typedef VEC(Leaf) Leaves;

/* The path of an item, or the training name that it has in an export. */
const char *training_path(Arena *arena, const Item *item);
/* A renaming that changes no path gets a remark. */
int renaming_apply(const Renaming *renaming, Leaves leaves, Export *export, Err *err);

#endif
