/* A loaded checkpoint: a tree of named items over tensors and values, and its programs.
 *
 * A model holds where data lies, never the data. It does not change once loaded, apart from the
 * bytes that a patch commits, so any number of threads may read it. Edits go into a Draft. */
#ifndef CKPTFS_MODEL_H
#define CKPTFS_MODEL_H

#include "core/blob/source.h"
#include "core/model/program.h"
#include "core/model/tensor.h"

typedef struct Format Format;

/* What one format loaded: the whole checkpoint, or one shard of it. */
struct Part {
    const Format *format;
    Source *source; /* NULL if the checkpoint is a folder */
    size_t index;
    const Format *copies_as; /* the format that Format.copy makes of it, or NULL */
    void *own;               /* private to the format, as is every field named `own` */
};

/* An informational xattr. */
typedef struct Note {
    const char *name; /* without "user." */
    Str text;
    struct Note *next;
} Note;

typedef enum { ITEM_FOLDER, ITEM_TENSOR, ITEM_VALUE } ItemKind;

enum {
    ITEM_FREE = 1,    /* it can be renamed or removed; without this it goes only with its folder */
    ITEM_OPEN = 2,    /* a folder that takes new tensors */
    ITEM_NESTS = 4,   /* a folder that takes new folders */
    ITEM_STRINGS = 8, /* a folder that takes new string values, and nothing else */
    ITEM_PARAMS = 16, /* it shows under params/; set by model_finish() */
    ITEM_META = 32,   /* it shows under meta/; set by model_finish() */
    ITEM_LIST = 64,   /* a folder whose keys only count its items */
    ITEM_PARTS = 128, /* a folder of the parts of one value, such as a sparse tensor */
    ITEM_NUMBERED = 256,      /* its key is an integer */
    ITEM_NAMELESS = 512,      /* the checkpoint stores no name for it */
    ITEM_REMOVABLE = 1024,    /* an item of a list, which can be removed but not renamed */
    ITEM_INTEGER_KEYS = 2048, /* a folder whose keys are integers where they are numbers */
    ITEM_TUPLE = 4096,        /* a list that is a tuple */
    ITEM_OBJECT = 8192,       /* a folder that has a class, other than a dict, list or tuple */
    ITEM_LONE = 16384,        /* a root whose one item is all that the checkpoint holds */
    ITEM_PREFIX = 32768,      /* a folder of a nested model that is only the start of some keys */
    ITEM_VALUES = 65536,      /* a folder that takes new values beside its tensors */
    ITEM_ABOUT = 131072,      /* a value that describes the file, and not the model's state */
};

/* What a key that reads as a number is stored as. Any other key is KEY_UNKNOWN. */
typedef enum { KEY_UNKNOWN, KEY_INTEGER, KEY_TEXT } KeyType;

struct Item {
    Str key;          /* as stored */
    const char *name; /* as a file name, unique in its folder */
    Item *parent, *first, *last, *next, *previous;
    union {
        Tensor *tensor;
        Field *field;
    };
    Note *notes;
    const Value *odd_key; /* what `key` spells, if that is neither a string nor an integer */
    Var *var;             /* its first declaration, if a program declares it */
    Part *part;           /* NULL if it stands in every part */
    const Item *stored;   /* in a nested model: the flat model's item; NULL for a prefix */
    const Item *origin;   /* in a draft: the item whose place this one has */
    const Item *landed;   /* in a draft: what it is in the model that follows */
    void *own;
    uint32_t index;
    uint32_t flags : 24, kind : 8;
};

#define EACH_CHILD(child, folder) \
    for (Item * (child) = (folder)->first; (child); (child) = (child)->next)
/* Every item below `root`, each folder before its content. */
#define EACH_ITEM(item, root) \
    for (Item * (item) = (root)->first; (item); (item) = item_after(item, root))

/* Bytes that may be tensor data, and are in no tensor. */
typedef struct {
    const Item *item; /* the value that has them, or NULL */
    Span bytes;
} Unshown;

typedef struct Model {
    Arena arena;
    const Format *format;     /* as it was recognized; the first part's format may be narrower */
    const char *main;         /* the file or folder that stands for the checkpoint */
    const char *program_path; /* the program, if it was named and not found */
    struct Disk *disk;        /* where files come from, while loading */
    VEC(Source *) sources;
    Map source_at;    /* by path, and by real path */
    Source *keystone; /* the file without which no loader takes the others: a program, an index */
    bool patch_keystone; /* the keystone may have tensors, so it is patched like other files */
    VEC(Part *) parts;
    struct Model *flat; /* see nest.h; NULL unless this model is nested */
    Item **shown;       /* by the index of the flat model's item */
    Item *root;
    VEC(Item *) items; /* by index, once finished */
    size_t item_count;
    VEC(Tensor *) tensors;
    VEC(Storage *) storages;
    Map ties;                /* the tensors of shared storages, by their place and layout */
    VEC(Program *) programs; /* the main one first */
    bool names_files;        /* one of its files has the names of the others */
    bool declared;           /* programs say which tensors there are */
    VEC(const char *) warnings;
    VEC(Unshown) unshown;
    const char *why_fixed;     /* why items that could be renamed or reshaped cannot, or NULL */
    const char *why_read_only; /* why nothing in it may change, or NULL */
    const char *incomplete;    /* what it lacks, though it loads; or NULL */
    bool inner;                /* it is loaded for the sake of another model */
    bool piecemeal; /* its tensors are pieces of another model's, so equal ones are no ties */
    bool past;      /* it is an earlier state of its files, read through their history */
    bool salvage;   /* load what a truncated file still has */
    VEC(const char *) damage; /* what salvaging went past */
    StrVec lost;              /* names that are known, though their tensors are not */
} Model;

/* Loaders build a model with the functions of this group, below an arena guard. */
void model_add_source(Model *model, Source *source);
Part *model_add_part(Model *model, const Format *format, Source *source);
Storage *model_add_storage(Model *model, Part *part, Blob *blob);
/* Adds another copy of a storage's bytes, which every write to the storage must reach. */
Storage *model_add_copy(Model *model, Storage *original, Blob *blob);
/* Takes the dtype, shape, strides, offset, storage and flags from `spec`. If the model has a tensor
 * that agrees in all of those, gives that tensor instead, which makes a tie. */
int model_add_tensor(Model *model, const Tensor *spec, Tensor **out, Err *err);
/* Adds a tensor that is all of `bytes`, in C order. */
int model_add_plain(Model *model, Part *part, DType dtype, Shape shape, Blob *bytes, Tensor **out,
                    Err *err);
/* Borrows the key. If the key ends in NUL, the caller may make it the item's `name` too, which
 * saves a copy wherever the key can serve as a file name. */
Item *model_add_item(Model *model, Part *part, Item *folder, ItemKind kind, Str key);
/* Borrows the key, as model_add_item() does. */
Item *model_add_value(Model *model, Part *part, Item *folder, Str key, Value value);
void model_note(Model *model, Item *item, const char *name, Str text);
void model_warn(Model *model, const char *format, ...) PRINTF(2, 3);
/* The message says what the bytes are and where. Only the first few messages become warnings. */
void model_add_unshown(Model *model, const Item *item, Span bytes, const char *format, ...)
    PRINTF(4, 5);
/* Sets the keystone of a checkpoint whose files all may hold tensors, with no separate program or
 * index. */
void model_set_patched_keystone(Model *model, Source *source);
/* From now on no name, shape, dtype or value of meta/ can change. Messages put `reason` after the
 * word "as". */
void model_fix(Model *model, const char *reason);
/* From now on the item's name, shape, dtype and value cannot change. */
void item_fix(Item *item);
/* Returns `rc`. If `rc` means damage and the model is being salvaged, notes the damage and returns
 * 0 instead. */
int model_tolerate(Model *model, int rc, Err *err);
/* Names and numbers the items. */
int model_finish(Model *model, Err *err);

void model_free(Model *model);
/* Has the model freed when the arena is. */
void model_free_with(Arena *arena, Model *model);
/* The model's source with this path or real path, or NULL. */
Source *model_source(const Model *model, const char *path);

/* Fails with EINVAL if a copy of the storage has other bytes. */
int storage_check_copies(const Storage *storage, Err *err);

void item_attach(Item *item, Item *folder);
void item_detach(Item *item);
Item *item_after(const Item *item, const Item *root);
/* Appends the item's path below params/ or meta/. */
void item_path(Buf *out, const Item *item);
/* The item's path for a message. It is made of keys, so it serves while the model is loading. */
const char *item_label(Arena *arena, const Item *item);
/* Whether the item is metadata of the file, which stays as it is when tensors are chosen or
 * renamed. */
static inline bool item_is_about(const Item *item)
{
    return (item->flags & (ITEM_ABOUT | ITEM_STRINGS)) || (item->parent->flags & ITEM_STRINGS);
}
KeyType item_key_type(const Item *item);
/* Whether the key is an integer as Python prints it, and fits 64 bits. */
bool key_is_number(Str key);
/* A declaration that a tensor does not fit, or NULL. */
const Var *item_contradicts(const Item *item);
/* Gives NULL if the item has no such note. */
const Str *item_note(const Item *item, const char *name);

typedef struct {
    const char *path;
    const Item *item;
} Listed;
typedef VEC(Listed) Listing;
/* The items of one kind, sorted by path. */
Listing model_list(Arena *arena, const Model *model, ItemKind kind);

/* Spells `key` as a file name that is not yet in `taken`, and puts it there. */
const char *name_unique(Arena *arena, Map *taken, Str key);

#endif
