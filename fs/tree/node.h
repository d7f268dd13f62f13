/* The files and folders of the tree, and their names.
 *
 * A Node is what the kernel calls an inode, and a Link is one name for it in a folder. Both say
 * what they are in the committed model, and carry whatever is pending: a node its uncommitted
 * bytes, a link the fact that it is new, moved or removed. Nothing here locks. */
#ifndef CKPTFS_NODE_H
#define CKPTFS_NODE_H

#include "core/blob/stage.h"
#include "core/num/stats.h"
#include "core/store/store.h"

typedef struct Node Node;
typedef struct Link Link;
typedef struct Handle Handle;

typedef enum {
    AREA_PARAMS,
    AREA_META,
    AREA_PROGRAM,
    AREA_NPY,
    AREA_TEXT,
    AREA_STATS,
    AREA_FIXED
} Area;
enum { ITEM_AREAS = 2, VIEW_COUNT = 3 };

static inline bool area_is_view(Area area)
{
    return area >= AREA_NPY && area <= AREA_STATS;
}

typedef enum {
    NODE_FOLDER,
    NODE_FILE, /* a tensor, a field, a view of a tensor, or a plain file that is none of them yet */
    NODE_INDEX,
    NODE_LISTING,
    NODE_STATUS,
    NODE_LOG,
    NODE_CONTROL,
} NodeKind;

/* What the last judgement made of a change. */
typedef enum {
    IGNORED, /* scratch, or no change after all */
    READY,
    WAITING, /* incomplete, in a way that is no fault of whoever wrote it */
    INVALID,
} Verdict;

/* A file's uncommitted state. */
typedef struct Pending {
    Node *node;
    Stage *stage;  /* NULL if its bytes are the committed ones */
    Layout layout; /* as described; the dtype is DT_NONE if none was given */
    bool has_shape;
    bool cast;      /* its declarations are to follow its dtype */
    bool unflushed; /* it was written or truncated since the last flush */
    bool mapped;    /* and some of that came through a mapping */
    bool torn;      /* a write to it failed, so what it holds is not what was meant */
    bool absorbed;  /* a view whose tensor has its values now */
    bool backup;    /* scratch that holds what a tensor held */
    bool saved;
    Handle *truncator;
    char *refusal; /* why the last attempt to absorb or commit it failed, or NULL */
    /* These last only as long as a judgement does. */
    Verdict verdict;
    const char *why;
    Value value;
    Tensor *drafted;
    struct Pending *next, *previous;
} Pending;

struct Node {
    uint64_t ino;
    uint64_t refs; /* its links, its handles, its subject's hold and the kernel's lookups */
    Link *names;
    /* What it is in the model: at most one of these. */
    const Tensor *tensor;
    const Field *field;
    Node *subject;      /* of a view: the node in params/ */
    const void *source; /* of a folder or listing in program/ */
    Node *views[VIEW_COUNT];
    struct Folder *folder;
    Pending *pending;
    struct Computed *computed;
    struct timespec mtime;
    uint32_t version; /* counts changes of content */
    uint32_t cached;  /* the version that the kernel's cache has */
    uint32_t epoch;   /* of the model that it is bound to */
    uint32_t handles, writers;
    uint16_t depth; /* of a folder of source code: the length of its path */
    uint8_t kind, area, shelf;
    Node *next, *previous;
};

/* What is kept of a computation until the version changes. */
struct Computed {
    uint32_t version;
    uint64_t size;
    Stats stats;
};

struct Link {
    char *name;
    Node *node;
    Node *folder;       /* the one that it is in */
    Node *home;         /* the one that the model has it in; NULL for a new name */
    const Item *origin; /* its place in the model; NULL in program/ too */
    uint64_t order;
    bool scratch;
    bool removed;   /* it is gone from the mount, but not yet from the model */
    bool parked;    /* removed by renaming it to a scratch name: never committed */
    bool due;       /* removed by a rename, and so in no need of a quiet second */
    bool unnamed;   /* it cannot be looked up, as another link may have its name */
    bool listed;    /* among the tree's changed links */
    uint8_t hidden; /* a bit for each view that it was removed from, for now */
    /* These last only as long as a judgement does. */
    uint8_t verdict;
    const char *why;
    Item *drafted;
    Link *next_name, *next_in_bucket, *next_changed, *previous_changed;
};

typedef struct Folder {
    struct Entry {
        uint64_t order;
        Link *link; /* NULL once it has left */
    } * entries;
    size_t n, cap, present;
    Link **buckets;
    size_t bucket_count;
    bool filled; /* in program/, where folders are filled on first use */
} Folder;

typedef struct {
    Store store;
    Node *root, *top[AREA_FIXED];
    Node *nodes;
    Handle *handles;
    Link **link_of[ITEM_AREAS]; /* by item index */
    Node **bearer;              /* by tensor index; may be NULL */
    Pending *pending, *last_pending;
    Link *changed, *last_changed;
    uint64_t orders, salt;
    uint32_t epoch;
    struct timespec mtime; /* the checkpoint's */
    Buf log;
    bool broken; /* memory ran out while it was being bound to a new model */
} Tree;

/* The node has no references yet. These two return NULL if memory runs out. */
Node *node_new(Tree *tree, NodeKind kind, Area area, uint64_t parent_ino, const char *name);
Pending *node_pend(Tree *tree, Node *node);
static inline Node *node_hold(Node *node)
{
    node->refs++;
    return node;
}
void node_release(Tree *tree, Node *node, uint64_t refs);
/* Drops its pending state. */
void node_settle(Tree *tree, Node *node);
/* Its content has changed, other than through its own page cache. */
void node_changed(Node *node);
/* Its first name that is neither removed nor scratch, or NULL. */
Link *node_name(const Node *node);
/* Appends its path from the root. */
void node_path(Buf *out, const Node *node);
/* Whose names it goes by: for a view its subject, else itself. */
static inline const Node *node_owner(const Node *node)
{
    return node->subject ? node->subject : node;
}
static inline bool node_is_plain(const Node *node)
{
    return node->kind == NODE_FILE && !node->tensor && !node->field && !node->subject;
}

/* No link of that name may be found in the folder. NULL if memory runs out, which frees a new node.
 */
Link *link_add(Tree *tree, Node *folder, const char *name, Node *node);
/* Drops it, and all that is below it. */
void link_drop(Tree *tree, Link *link);
int link_move(Tree *tree, Link *link, Node *folder, const char *name, Err *err);
void link_point(Tree *tree, Link *link, Node *node);
/* Frees its name for another link. link_move() gives it one again. */
void link_unname(Link *link);
void link_note_change(Tree *tree, Link *link);
void link_forget_change(Tree *tree, Link *link);
bool link_is_moved(const Link *link);
/* It names another tensor than the model has there. */
bool link_is_retargeted(const Link *link);
void link_path(Buf *out, const Link *link);

/* Finds removed links too. */
Link *folder_find(const Node *folder, const char *name);
/* The first link whose order is past `order`, or NULL. */
Link *folder_after(const Node *folder, uint64_t order);
/* The loop's body may drop the link. */
#define EACH_LINK(link, folder)                            \
    for (uint64_t order_ = 0, once_ = 1; once_; once_ = 0) \
        for (Link * (link); ((link) = folder_after(folder, order_)) && (order_ = (link)->order);)
/* The model's item for a folder of params/ or meta/, or NULL for a new one. */
const Item *folder_item(const Tree *tree, const Node *folder);

/* Adds a line to .ckptfs/log, after the path of `about` unless that is NULL. */
void tree_log(Tree *tree, const Node *about, const char *format, ...) PRINTF(3, 4);

#endif
