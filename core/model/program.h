/* A program, as every format shows it: blocks of variables and ops. */
#ifndef CKPTFS_PROGRAM_H
#define CKPTFS_PROGRAM_H

#include "core/base/map.h"
#include "core/model/value.h"

typedef struct Program Program;
typedef struct Block Block;
typedef struct Var Var;
typedef struct Op Op;

/* ROLE_ENDS is the role of a program's `feeds` and `fetches`. */
typedef enum { ROLE_OTHER, ROLE_ATTR, ROLE_INPUT, ROLE_SHAPE, ROLE_DTYPE, ROLE_ENDS } FieldRole;

/* What an op does with a variable that one of its fields names. */
typedef enum {
    USE_BY_ROLE, /* it reads an input, makes an output, and an attribute names no variable */
    USE_READS,
    USE_MAKES,
    USE_OVERWRITES, /* it reads the variable, and changes it in place to give its first result */
    USE_SPOILS,     /* it reads the variable, and leaves something else in its memory */
    USE_LISTS,      /* the slot only repeats what the op's blocks read from outside */
} UseKind;

/* One small file of meta/ or program/. */
typedef struct Field {
    Str name;
    Value value;
    uint32_t id; /* its place in its program's `fields`: the same whenever those bytes are loaded */
    uint8_t role;
    uint8_t use;
    bool writable;
    /* A field of meta/ with this flag shows its type in user.dtype. A variable's `type` with this
     * flag spells out the whole type, since the variable is no tensor. */
    bool typed : 1;
    bool incidental : 1; /* it says only where an op or a file came from, so comparisons skip it */
    const char *choices; /* the only words that it takes, separated by spaces, or NULL */
    union {
        Var *var;         /* for ROLE_SHAPE and ROLE_DTYPE */
        Op *op;           /* for ROLE_ATTR and ROLE_INPUT */
        Program *program; /* for ROLE_ENDS */
    };
    void *own; /* the format's */
} Field;

typedef VEC(Field) Fields;

/* Whether the checkpoint holds a variable's value. Some writers save more than others. */
typedef enum { STORED_NEVER, STORED_SOMETIMES, STORED_ALWAYS } Stored;

/* An `identity` tells a variable, an op or a block from all others of its program, and outlives a
 * commit that renames it or numbers it anew. A `number` is its place in the program's `vars` or
 * `ops`, which is the same whenever those bytes are loaded. */
struct Var {
    uint64_t identity;
    size_t number;
    Str name;
    Field type, dtype, shape, persistable; /* see var_lacks() for a null dtype or shape */
    Block *block;
    size_t born; /* how many ops of its block come before it can be used */
    Stored stored;
    const char *kind;        /* for user.kind, or NULL */
    Var *next_declaration;   /* of the same stored variable, in any program */
    const struct Item *item; /* what holds its value, in a flat model; or NULL */
    const char *why_needed;  /* what needs it besides ops, as a clause after "but"; or NULL */
    void *own;
};

typedef enum {
    OP_COMPUTES,
    OP_DECLARES, /* it does nothing but bring in a stored variable */
    OP_FEEDS,    /* it brings in one of the program's inputs */
    OP_FETCHES,  /* it hands out one of the program's outputs */
    OP_YIELDS,   /* it ends its block, and hands results to the op that runs that */
} OpRole;

struct Op {
    uint64_t identity;
    size_t number;
    Field type;
    Fields inputs, outputs, attrs;
    Fields extras;       /* further files of its folder */
    VEC(Block *) blocks; /* those that it runs */
    Block *block;
    size_t index;
    Str fetched; /* the name of the result that it hands out of the program; zeroed for other ops */
    OpRole role;
    size_t column; /* if it feeds or fetches: its position among the inputs or the outputs */
    void *own;
};

struct Block {
    uint64_t identity;
    Program *program;
    size_t index;
    Field parent;          /* an index, or -1 */
    Op *owner;             /* the first op that runs it, if any */
    size_t place_in_owner; /* among the blocks of that op */
    bool is_shared;        /* it is run from another place too */
    VEC(Var *) vars;
    VEC(Op *) ops;
    Map var_named;
    /* Further files of its folder. "feeds" and "fetches" list its inputs and outputs, if the
     * format has no ops that feed and fetch. */
    Fields extras;
    void *own;
};

/* How the variables of a program get their names. */
typedef enum {
    NAMES_BY_SCOPE,   /* each value has its own name, which sibling blocks may repeat */
    NAMES_BY_PROGRAM, /* a name is one variable in all blocks, which several ops may write */
} VarNaming;

struct Program {
    size_t index;   /* in its model */
    Str name;       /* of the function; empty for the main program */
    Fields facts;   /* the files at its top: version, feeds and so on */
    Fields details; /* more files at its top, which comparisons take as part of the program */
    Fields code;    /* source files, named by their paths */
    VEC(Block *) blocks;
    VEC(Var *) vars;
    VEC(Op *) ops;
    VEC(Field *) fields; /* all of its writable fields */
    uint64_t last_identity;
    VarNaming naming;
    bool has_ends;      /* `feeds` and `fetches` can be written; a function's callers fix its own */
    bool operable;      /* its ops can be removed, and its variables renamed */
    bool lacks_float8;  /* the release that wrote it has no float8 dtypes */
    bool single_inputs; /* an input slot holds at most one variable */
    void *own;
};

/* Loaders build a program with the functions of this group. A field's address is fixed only once
 * program_finish() has run. */
Block *program_add_block(Arena *arena, Program *program, int64_t parent);
Var *block_add_var(Arena *arena, Block *block, Str name, const char *type, bool persistable);
void var_set_layout(Var *var, DType dtype, Shape shape, bool writable);
Op *block_add_op(Arena *arena, Block *block, Str type);
Field *fields_add(Arena *arena, Fields *fields, Str name, Value value);
/* Adds `feeds` or `fetches` to the program's facts, as a field that can be written. */
void program_add_ends(Arena *arena, Program *program, const char *name, Value names);
void program_finish(Arena *arena, Program *program);

const Field *fields_find(const Fields *fields, Str name);
static inline const Field *fields_get(const Fields *fields, const char *name)
{
    return fields_find(fields, str(name));
}
/* Whether one of the slots lists `name`. */
bool fields_name(const Fields *slots, Str name);
/* The variable that `name` means in a block, looking through the blocks around it. If `user` is
 * not NULL, only a variable that exists by the time that op runs is found. */
Var *block_find_var(const Block *block, Str name, const Op *user);
/* Whether an op is the owner of the nth block that it runs. A walk that enters only owned blocks
 * reaches each block once. */
bool op_owns(const Op *op, size_t nth);
/* The variable that an op's first output names, or NULL. */
Var *op_first_result(const Op *op);
LayoutText var_layout_text(const Var *var);
/* Whether a variable's dtype or shape is not declared, and could be. A field that is null and
 * cannot be written belongs to a variable that is no tensor. */
static inline bool var_lacks(const Field *layout)
{
    return (layout->role == ROLE_DTYPE || layout->role == ROLE_SHAPE) && layout->writable &&
           !layout->value.type;
}
static inline Program *field_program(const Field *field)
{
    return field->role == ROLE_ENDS    ? field->program
           : field->role >= ROLE_SHAPE ? field->var->block->program
                                       : field->op->block->program;
}

/* Each function of this group appends a path in the tree, such as "program/blocks/0". */
void program_path(Buf *out, const Program *program);
void block_path(Buf *out, const Block *block);
void op_path(Buf *out, const Op *op);
void var_path(Buf *out, const Var *var);

/* Appends an op's type and slots, as its line of the listing begins. */
void op_print_call(Buf *out, const Op *op);
/* Appends listing.txt: one op a line, with nothing that an unrelated change would alter. */
void program_listing(Buf *out, const Program *program);

#endif
