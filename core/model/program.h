/* A program, as every format shows it: blocks of variables and ops. */
#ifndef CKPTFS_PROGRAM_H
#define CKPTFS_PROGRAM_H

#include "core/base/map.h"
#include "core/model/value.h"

typedef struct Program Program;
typedef struct Block Block;
typedef struct Var Var;
typedef struct Op Op;

typedef enum { ROLE_OTHER, ROLE_ATTR, ROLE_INPUT, ROLE_SHAPE, ROLE_DTYPE } FieldRole;

/* One small file of meta/ or program/. */
typedef struct Field {
    Str name;
    Value value;
    bool writable;
    /* In meta/, user.dtype tells its type. As a variable's `type`, it says all of that, since the
     * variable is no tensor. */
    bool typed;
    bool incidental; /* it says only where an op or a file came from, so comparisons pass over it */
    uint8_t role;
    const char *choices; /* the only words that it takes, separated by spaces, or NULL */
    uint32_t id; /* its place in its program's `fields`: the same whenever those bytes are loaded */
    union {
        Var *var; /* for ROLE_SHAPE and ROLE_DTYPE */
        Op *op;   /* for ROLE_ATTR and ROLE_INPUT */
    };
    void *own; /* the format's */
} Field;

typedef VEC(Field) Fields;

/* Whether the checkpoint holds a variable's value. Some writers save more than others. */
typedef enum { STORED_NEVER, STORED_SOMETIMES, STORED_ALWAYS } Stored;

/* An `identity` tells a variable or an op from all others of its program, and outlives a commit
 * that renames it or numbers it anew. */
struct Var {
    uint64_t identity;
    Str name;
    Field type, dtype, shape, persistable; /* dtype and shape are null for what is no tensor */
    Block *block;
    size_t born; /* how many ops of its block come before it can be used */
    Stored stored;
    const char *kind;      /* for user.kind, or NULL */
    Var *next_declaration; /* of the same stored variable, in any program */
    void *own;
};

struct Op {
    uint64_t identity;
    Field type;
    Fields inputs, outputs, attrs;
    Fields extras;       /* further files of its folder */
    VEC(Block *) blocks; /* those that it runs */
    Block *block;
    size_t index;
    Str fetched; /* the name of the result that it hands out of the program; zeroed for other ops */
    bool declares; /* it does nothing but bring in a stored variable */
    void *own;
};

struct Block {
    Program *program;
    size_t index;
    Field parent; /* an index, or -1 */
    Op *owner;    /* the op that runs it, if any */
    VEC(Var *) vars;
    VEC(Op *) ops;
    Map var_named;
    /* Further files of its folder. "feeds" and "fetches" list its inputs and outputs, where no ops
     * stand for those. */
    Fields extras;
    void *own;
};

struct Program {
    Str name;       /* of the function; empty for the main program */
    Fields facts;   /* the files at its top: version, feeds and so on */
    Fields details; /* more such files, which comparisons take as part of the program */
    Fields code;    /* source files, named by their paths */
    VEC(Block *) blocks;
    VEC(Field *) fields; /* the writable ones */
    uint64_t last_identity;
    bool lacks_float8;  /* the release that wrote it has no such dtypes */
    bool single_inputs; /* an input slot holds at most one variable */
    void *own;
};

/* For loaders. A field's address is fixed only once program_finish() has run. */
Block *program_add_block(Arena *arena, Program *program, int64_t parent);
Var *block_add_var(Arena *arena, Block *block, Str name, const char *type, bool persistable);
void var_set_layout(Var *var, DType dtype, Shape shape, bool writable);
Op *block_add_op(Arena *arena, Block *block, Str type);
Field *fields_add(Arena *arena, Fields *fields, Str name, Value value);
void program_finish(Arena *arena, Program *program);

const Field *fields_get(const Fields *fields, const char *name);
/* Whether one of these slots has the variable. */
bool fields_name(const Fields *slots, Str name);
/* The variable that `name` means in a block, looking through the blocks around it. With `user`,
 * only one that is there by the time that op runs. */
Var *block_find_var(const Block *block, Str name, const Op *user);
LayoutText var_layout_text(const Var *var);
static inline Program *field_program(const Field *field)
{
    return (field->role >= ROLE_SHAPE ? field->var->block : field->op->block)->program;
}

/* Appends listing.txt: one op a line, with nothing that an unrelated change would alter. */
void program_listing(Buf *out, const Program *program);

#endif
