/* PIR: the program of Paddle 3, in JSON. pir.c loads and saves it, and pir_write.c changes it.
 *
 * The file knows a value only by a number that counts through the whole program, so one more op
 * would change every later name. Here a parameter or an input has its own name, and any other
 * result is named for its op: conv2d_3.out_0 is the first result of the fourth conv2d. A value that
 * was renamed, or that has outlived an earlier op of its type, has its name under NAME_KEY, which
 * Paddle passes over. */
#ifndef CKPTFS_PADDLE_PIR_H
#define CKPTFS_PADDLE_PIR_H

#include "core/format/paddle/codec.h"
#include "core/format/paddle/pir_attr.h"
#include "core/format/paddle/proto.h"

#define NAME_KEY "ckptfs_name"

/* The items of a parameter op's "A". */
enum { P_DISTRIBUTED, P_IS_PARAMETER, P_NEED_CLIP, P_NAME };

/* A program's `own`. */
typedef struct {
    Json *root;
    size_t size; /* of the text that it was read from */
    bool indented;
    int64_t last_id;
} Document;

/* A variable's `own`. */
typedef struct {
    Json *value; /* with the id and the type */
    Json *op;    /* NULL for a block's argument */
    int64_t id;
    bool retyped; /* its type has changed, or an input of the op that makes it has */
} Definition;

/* `list` is "A" or "OA". Gives NULL if the op has no such attribute. */
Json *pir_attr_named(Json *op, const char *list, const char *name);
bool pir_is_op(Json *op, const char *tag);
bool pir_is_input(Json *op);
Json *pir_top_block(Json *root);
Var *pir_add_var(Arena *arena, Block *block, Str name, Definition *definition, bool persistable);
/* Counts the op in `ordinals`, and gives its ordinal among the ops of its type. */
size_t pir_count_op(Arena *arena, Map *ordinals, const Op *op);
/* The name of an op's result that has none of its own. */
Str pir_result_name(Arena *arena, const Op *op, size_t ordinal, size_t nth);
/* The name of a block's argument that has none of its own. */
Str pir_argument_name(Arena *arena, size_t block, size_t nth);

/* The functions of the ProgramCodec that have these names. */
bool pir_recognizes(Str head);
int pir_load(Arena *arena, Arena *scratch, Str bytes, Program *program, Err *err);
int pir_verify(Arena *arena, Str bytes, Err *err);
Str pir_save(Arena *arena, const Program *program);

#endif
