/* Python's pickles, as an inert graph. A call is a node that names a function and its arguments,
 * and nothing is ever run. Neither reading nor writing recurses, and long strings and bytes stay in
 * the file. */
#ifndef CKPTFS_PICKLE_H
#define CKPTFS_PICKLE_H

#include "core/base/map.h"
#include "core/blob/blob.h"

typedef enum {
    PK_NONE,
    PK_BOOL,
    PK_INT,
    PK_FLOAT,
    PK_GLOBAL,
    /* The kinds from PK_BIGINT to PK_BYTEARRAY have `data`. */
    PK_BIGINT,
    PK_STR,
    PK_STR8, /* Python 2's */
    PK_BYTES,
    PK_BYTEARRAY,
    /* The kinds from PK_TUPLE to PK_PERSID have `items`. */
    PK_TUPLE,
    PK_LIST,
    PK_DICT, /* keys and values in turn */
    PK_SET,
    PK_FROZENSET,
    PK_PERSID, /* its one item is the id */
    PK_CALL,
} PkKind;

typedef struct Pk Pk;
typedef VEC(Pk *) PkVec;

struct Pk {
    uint8_t kind;
    uint8_t opcode;   /* how a call is made, or OP_LONG for a PK_BIGINT in decimal */
    bool shared : 1;  /* the pickle refers to it more than once */
    bool late : 1;    /* a call that was memoized only once it had its state, as C++ needs */
    bool altered : 1; /* an opcode changes it in a way that `contents` and `state` do not show */
    bool decoded : 1; /* its `data` is in the pickle's arena, and not in the file */
    uint8_t marks;    /* for whoever walks the graph */
    uint32_t id;      /* its index in `nodes`: the same whenever the same bytes are read */
    union {
        int64_t integer;
        double real;
        struct {
            Str module, name;
        };
        struct {
            Span data;
            const char *text; /* `data`, if it has been loaded, as short strings always are */
        };
        PkVec items;
        struct {
            Pk *callee, *args;
            Pk *contents; /* a list, dict or set of what is added to the result, or NULL */
            Pk *state;    /* or NULL */
        };
    };
};

/* A moment at which Python would make an object, add items to it, or give it its state. */
typedef struct {
    enum { EVENT_MAKE, EVENT_FILL, EVENT_BUILD } what;
    uint32_t count; /* how many items it has after a fill */
    Pk *node;
} PkEvent;

/* Most pickles are one expression, and their graph says all. Others make a call for its effect
 * alone, or come back to an object to change it, as dill, cloudpickle and state setters do. Those
 * are `ordered`, and are written again event by event. A change that has no place in its object's
 * node, such as a second state, is a call whose opcode is that change and whose callee is the
 * object. */
typedef struct Pickle {
    Arena *arena;
    PkVec nodes;
    Pk *root;
    bool ordered;
    bool cut_short; /* the only fault in it is that the bytes end */
    VEC(PkEvent) events;
    PkVec dropped; /* the calls, globals and persistent ids that the root does not lead to */
    int protocol;  /* 1 stands for 0 too, as neither says which it is */
    uint64_t end;  /* the offset after its last byte */
} Pickle;

/* Whether a file starts as a pickle of protocol 2 to 5 does. */
bool pickle_recognizes(Str head);
/* Whether a file starts as a pickle of protocol 0 or 1 does. Those protocols have no mark of their
 * own. `size` is the size of the whole file. */
bool pickle_recognizes_early(Arena *arena, Str head, uint64_t size);
/* If the pickle is damaged, `root` is what had been put together until then, or NULL. */
int pickle_read(Arena *arena, Blob *blob, uint64_t start, Pickle *out, Err *err);

/* Whether the pickle names a global of a module whose name starts with `module`. */
bool pickle_uses(const Pickle *pickle, const char *module);

/* The hook is called just before each persistent id is written, and may change the id. */
typedef int (*PersidHook)(void *context, Pk *persid, Err *err);
/* Appends the pickle, in its own protocol. What is shared stays shared. The result is read back,
 * and this fails with EINVAL unless it has the same graph and the same calls. */
int pickle_write(const Pickle *pickle, PersidHook hook, void *context, Rope *out, Err *err);

/* The functions of this group make and change nodes. A node borrows what it is given. */
Pk *pk_new(Pickle *pickle, PkKind kind);
Pk *pk_int(Pickle *pickle, int64_t value);
Pk *pk_bool(Pickle *pickle, bool value);
Pk *pk_data(Pickle *pickle, PkKind kind, Span data);
Pk *pk_string(Pickle *pickle, PkKind kind, Str text);
Pk *pk_str(Pickle *pickle, const char *text);
Pk *pk_global(Pickle *pickle, const char *module, const char *name);
Pk *pk_sequence(Pickle *pickle, PkKind kind, Pk *const *items, size_t n);
#define PK_TUPLE_OF(pickle, ...)                         \
    pk_sequence(pickle, PK_TUPLE, (Pk *[]){__VA_ARGS__}, \
                sizeof((Pk *[]){__VA_ARGS__}) / sizeof(Pk *))
Pk *pk_ints(Pickle *pickle, const int64_t *values, size_t n);
Pk *pk_call(Pickle *pickle, Pk *callee, Pk *args);
/* A copy whose items can be changed without changing the original's. */
Pk *pk_clone(Pickle *pickle, const Pk *sequence);
/* Makes `node` what `other` is, wherever the graph has it. */
void pk_become(Pk *node, const Pk *other);
/* The dict that holds a mapping's entries: itself, or a call's contents, made if need be. */
Pk *pk_entries(Pickle *pickle, Pk *mapping);
void pk_put(Pickle *pickle, Pk *dict, Pk *key, Pk *value);
/* Closes the gaps left by a list's items, or a dict's keys, that were set to NULL. */
void pk_compact(Pk *container);

/* The functions of this group ask about nodes. For NULL or a node of the wrong kind, they give
 * false, NULL or an empty result. */
static inline bool pk_is_kind(const Pk *node, PkKind kind)
{
    return node && node->kind == kind;
}
static inline bool pk_is_string(const Pk *node)
{
    return pk_is_kind(node, PK_STR) || pk_is_kind(node, PK_STR8);
}
/* The nodes that `node` refers to, of which some may be NULL. A call's parts are put in `space`.
 * `node` itself must not be NULL. */
PkVec pk_children(const Pk *node, Pk *space[4]);
/* The number of items in a tuple or list. */
size_t pk_count(const Pk *node);
Pk *pk_at(const Pk *node, size_t index);
Pk *pk_arg(const Pk *call, size_t index);
/* The text of a string, or an empty text if the string is not loaded. */
Str pk_text(const Pk *node);
bool pk_is(const Pk *node, const char *text);
/* Whether the node is this global, written "module.name". NumPy's two spellings of "core" are
 * alike, as are "builtins" and "__builtin__". */
bool pk_names(const Pk *node, const char *global);
bool pk_calls(const Pk *node, const char *global);
/* The entries of a dict, or of a call that makes a mapping, as keys and values in turn. */
PkVec pk_pairs(const Pk *mapping);
Pk *pk_get(const Pk *mapping, const char *key);
/* The dict of an object's attributes. Of the two that a class with slots has, it is the second. */
Pk *pk_attributes(const Pk *object);
Pk *pk_attribute(const Pk *object, const char *name);
/* A mapping's values by their keys, for a caller that looks up many. */
Map pk_index(Arena *arena, const Pk *mapping);
/* Reads a tuple or list of at most `most` integers. Returns false for any other node. */
bool pk_to_ints(const Pk *node, int64_t *values, size_t most, size_t *n);

/* Gives the data of a string or of bytes, loading it if need be. */
int pk_load(Pickle *pickle, Pk *node, Str *out, Err *err);

#endif
