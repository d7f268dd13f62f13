/* What the tree is made of. docs/architecture.md explains the words and numbers the invariants.
 *
 * A Node is what the kernel calls an inode, and a Link is one name for it in a folder. Whatever
 * differs from the checkpoint has a record in the tree's one list of changes.
 *
 * Every function of fs/tree and fs/edit is called with the tree's lock held exclusively, unless it
 * says otherwise. One that reads tensor data or writes to a disk lets go of the lock meanwhile.
 * Others may then look up, list, open and read, but only one caller at a time edits. */
#ifndef CKPTFS_FS_TREE_TREE_H
#define CKPTFS_FS_TREE_TREE_H

#include "core/blob/stage.h"
#include "core/store/store.h"
#include "fs/tree/state.h"

typedef struct Tree Tree;
typedef struct Node Node;
typedef struct Link Link;
typedef struct Handle Handle;

/* `next` is the position from which a listing goes on. The listing stops if this returns false. */
typedef bool (*TreeVisitor)(void *context, const char *name, Node *node, uint64_t next);

/* Room on the stack for a blob that is computed from a tensor. */
typedef union {
    Blob blob;
    char room[1280];
} BlobSpace;

/* When the size of a file is found out. */
typedef enum {
    SIZE_AT_ONCE,
    SIZE_ON_DEMAND, /* it takes work, so a listing of the folder leaves it out */
    SIZE_UNSTEADY,  /* it changes with no edit, so the kernel must not keep it */
    SIZE_AT_OPEN,   /* it is unsteady, and shows as 0 until the file is opened */
} Sizing;

/* The operations of one kind of node. A folder has `lookup` and `list`. A file has `size`, and
 * `bytes` if it is read in pages, or `print` if it is made whole when it is opened. */
typedef struct {
    int (*lookup)(Tree *tree, Node *folder, const char *name, Node **out, Err *err);
    int (*list)(Tree *tree, Node *folder, uint64_t position, TreeVisitor visit, void *context,
                Err *err);
    int (*size)(Tree *tree, Node *file, uint64_t *size, Err *err);
    /* `bytes` or `print` gives the content that the file has while it has no stage. */
    Blob *(*bytes)(const Node *file, BlobSpace *space);
    int (*print)(Tree *tree, Node *file, Buf *out, Err *err);
    mode_t mode; /* with the owner's write bit if a node of this kind can be edited */
    Sizing sizing;
    bool about_mount; /* it shows nothing of the checkpoint, and so is never stale */
    bool name_lasts;  /* neither an edit nor a commit changes its name */
} NodeKind;

/* One way to show every tensor. It has either `bytes` or `print`. */
typedef struct {
    const char *suffix; /* of its files' names; if there is one, a new file adds a tensor */
    /* The file as a blob that reads from `values`, and may be made in `space`. */
    Blob *(*bytes)(BlobSpace *space, Blob *values, const Layout *layout);
    /* The whole file. Unless the view has `size`, it is short, and is kept until the tensor
     * changes. */
    int (*print)(Blob *values, const Layout *layout, Buf *out, Err *err);
    /* Optional: the size of what `print` gives for a tensor of so many bytes. */
    uint64_t (*size)(const Layout *layout, uint64_t bytes);
    /* Optional: turns a file that was written into a tensor's bytes. `old` and `layout` are those
     * of the tensor, or NULL and empty for a new one, and `layout` gets the result's. */
    int (*import)(Blob *file, Blob *old, Layout *layout, Stage *out, Err *err);
    /* Optional: refuses a short first write that cannot begin such a file. */
    int (*check_start)(Str text, DType dtype, Err *err);
} View;

/* The ITEM_AREAS, params/ and meta/, show the model's items and come first. */
typedef enum { AREA_PARAMS, AREA_META, AREA_PROGRAM, AREA_VIEW, AREA_FIXED } AreaRole;
enum { ITEM_AREAS = 2 };

/* A folder at the top of the tree, and all that is below it. */
typedef struct {
    const char *name;
    AreaRole role;
    const NodeKind *folders, *files;
    const View *view; /* NULL unless the role is AREA_VIEW */
} Area;

/* A record of one pending change. It is part of the link or the content that it is about. */
typedef struct Change {
    enum { CHANGE_OF_NAME, CHANGE_OF_CONTENT } subject;
    char *refusal; /* why the last attempt to import or commit it failed, or NULL */
    struct Change *next, *previous;
} Change;

/* How a file came by its content. */
typedef enum {
    MADE_BY_WRITING,
    MADE_BY_CAST,   /* so the tensor's declarations are to follow its dtype */
    MADE_AS_BACKUP, /* it is what a tensor held, and is worth saving under a scratch name */
} Making;

/* What a file holds that the checkpoint does not. */
typedef struct {
    Change change;
    Node *node;
    ContentState state; /* never CONTENT_STORED: such a node has no Content */
    Making making;
    Stage *stage;  /* NULL if its bytes are the committed ones */
    Layout layout; /* as described; the dtype is DT_NONE if none was given */
    bool has_shape;
    Value type;        /* what a small file has been told to be, as an empty value; or VALUE_NULL */
    Handle *truncator; /* the open handle that emptied it, or NULL */
} Content;

struct Link {
    Change change; /* in the tree's list unless the state is NAME_STORED */
    char *name;
    Node *node;
    Node *folder;       /* the one that it is in */
    const Item *origin; /* its place in params/ or meta/; NULL if it has none, or is elsewhere */
    char *stored_name;  /* in program/: the name that a variable's folder has left, or NULL */
    uint64_t order;
    NameState state;
    KeyType key_type; /* what its key was when that last read as a number */
    Link *next_name, *next_in_bucket;
};

/* The links in a folder: in order for listing, and hashed for finding. */
typedef struct {
    struct Entry {
        uint64_t order;
        Link *link; /* NULL once it has left */
    } * entries;
    size_t n, cap, present;
    Link **buckets;
    size_t bucket_count;
} Folder;

/* What is kept of a computation about a file. */
typedef struct {
    uint64_t version; /* of what it was computed from */
    uint64_t size;
    Buf text;    /* empty unless the text is costly and short */
    Blob *bytes; /* of a file that is planned once and then read in pages; it lives in `arena` */
    Arena arena;
} Memo;

struct Node {
    const NodeKind *kind;
    const Area *area;
    uint64_t ino;
    uint64_t refs; /* its links, its handles, its subject's hold and the kernel's lookups */
    Link *names;
    /* What it shows: at most one of these. A file that shows none is plain. */
    const Tensor *tensor;
    const Field *field;
    Node *subject;    /* in a view: the node of params/ */
    const void *part; /* of a program, for a folder or a listing of program/ */
    Node *views, *next_view;
    Folder *folder;
    Content *content;
    Memo *memo;
    struct timespec mtime;
    uint32_t generation; /* tells it from an earlier node at the same address */
    uint32_t version;    /* counts changes of content */
    uint32_t cached;     /* the version that the kernel's cache has */
    uint32_t described;  /* the KernelCache round in which the kernel last got its attributes */
    uint32_t handles, writers;
    Node *next, *previous;
};

typedef enum { HANDLE_READS, HANDLE_MAY_WRITE, HANDLE_HAS_WRITTEN } HandleUse;

struct Handle {
    Node *node;
    Buf text; /* of a file that is made whole when it is opened */
    uint32_t text_version;
    HandleUse use;
    bool same_as_cached; /* the kernel may keep what it has of the file */
    Handle *next, *previous;
};

typedef enum { LOCK_NONE, LOCK_SHARED, LOCK_EXCLUSIVE } Lock;

/* What a tree asks of the mount that it serves. */
typedef struct {
    /* Takes the lock, or with LOCK_NONE lets go of it. */
    void (*lock)(Tree *tree, Lock lock);
    /* Shows the pending changes. It may let go of the lock, to wait for an edit to end. */
    int (*print_status)(Tree *tree, Buf *out, Err *err);
    /* Shows a program with its pending changes. It may let go of the lock too. */
    int (*print_listing)(Tree *tree, const Node *listing, Buf *out, Err *err);
} TreeOwner;

/* A name that the caller of an edit knows to be changing. */
typedef struct {
    const Node *folder;
    const char *name;
} Foreseen;

struct Tree {
    Store store;
    const TreeOwner *owner; /* NULL if one thread has the tree to itself */
    Node *root, *top[AREA_VIEW];
    Node *nodes;
    Handle *handles;
    Link **link_of[ITEM_AREAS]; /* by item index; NULL for an item that the area does not show */
    Node **node_of;             /* by tensor index; NULL for a tensor that nothing holds */
    Change *changes, *last_change;
    uint64_t revision; /* counts the changes to that list and to what it records */
    /* Set when a live name outside the views goes, or comes to name another node, unless that was
     * foreseen. The mount clears it. */
    bool lost_names;
    Foreseen foreseen[2];
    Stage *trash; /* stages that are to be freed once the lock is not held */
    uint64_t orders, salt;
    uint32_t generations;
    struct timespec mtime; /* the checkpoint's */
    Buf log;
    uint64_t withdrawals; /* counts the calls of wholes_withdraw() */
    bool has_wholes;      /* a file of .safetensors/ has been made since the last such call */
    bool is_writing;      /* a commit is changing the checkpoint's files */
    bool broken;          /* memory ran out while it was being bound to a new model */
};

static inline void tree_lock(Tree *tree, Lock lock)
{
    if (tree->owner)
        tree->owner->lock(tree, lock);
}

/* Gives the value of a call that is made without the lock. No arena guard may unwind out of it. */
#define UNLOCKED(tree, call) tree_relocked(tree, (tree_lock(tree, LOCK_NONE), (call)))
static inline int tree_relocked(Tree *tree, int rc)
{
    tree_lock(tree, LOCK_EXCLUSIVE);
    return rc;
}

static inline int tree_check_usable(const Tree *tree, Err *err)
{
    return tree->broken ? FAIL(err, EIO, "memory ran out after a commit; unmount and mount again")
                        : 0;
}

#endif
