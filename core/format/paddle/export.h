/* An exported Paddle model: records, in one file or one each, and the programs that name them.
 * export.c loads it, and export_write.c plans its files. */
#ifndef CKPTFS_PADDLE_EXPORT_H
#define CKPTFS_PADDLE_EXPORT_H

#include "core/format/format.h"
#include "core/format/paddle/codec.h"

/* The part's `own`. */
typedef struct {
    Source *params;         /* the combined file, or NULL */
    const char *folder;     /* where each variable has its own file, or NULL */
    VEC(Source *) programs; /* in the order of the model's */
    Source *info;           /* or NULL */
} PaddleExport;

/* `*codec` may be NULL. */
int export_read_program(Arena *arena, Arena *scratch, Source *source, Program **out,
                        const ProgramCodec **codec, Err *err);
/* The variables that have records, one for each name, in the records' order. */
typedef VEC(Var *) Vars;
Vars export_stored_vars(Arena *arena, Program *const *programs, size_t n, Stored least);

int export_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err);
int export_create(Export *export, Blob **out, Err *err);

#endif
