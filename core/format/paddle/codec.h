/* The two ways in which Paddle stores a program: ProgramDesc, in protobuf, and PIR, in JSON. */
#ifndef CKPTFS_PADDLE_CODEC_H
#define CKPTFS_PADDLE_CODEC_H

#include "core/model/surgery.h"

typedef struct {
    bool (*recognizes)(Str head);
    /* The program is made in `arena`, and all that its `own` pointers lead to in `scratch`. Neither
     * keeps any part of `bytes`. */
    int (*load)(Arena *arena, Arena *scratch, Str bytes, Program *out, Err *err);

    /* Optional: fails with EBADMSG if the program, which loads here, would not in Paddle. */
    int (*verify)(Arena *arena, Str bytes, Err *err);

    /* declare, set and operate change what `own` leads to, in a program that was loaded for the
     * purpose. */
    void (*declare)(Arena *arena, Program *program, Str name, DType dtype, Shape shape);
    void (*set)(Arena *arena, const Field *field, const Value *value);
    /* Is called after every call of declare and set. */
    void (*operate)(Arena *arena, Program *program, const Surgery *surgery);
    Str (*save)(Arena *arena, const Program *program);
} ProgramCodec;

/* Adds an op's attribute, with a copy of its name. */
Field *codec_add_attr(Arena *arena, Op *op, Str name, Value value, bool writable, void *own);

/* Feeds or fetches, gathered by position. */
typedef VEC(Value) Columns;
/* A column that is skipped has an empty name. One that is set twice keeps the later name. */
int columns_set(Arena *arena, Columns *columns, int64_t column, Str name, Err *err);
/* Adds the files that every Paddle program has at its top. The hash is of `canonical`. */
void codec_add_facts(Arena *arena, Program *program, int64_t version, Str canonical,
                     StrVec op_versions, Columns feeds, Columns fetches);

#endif
