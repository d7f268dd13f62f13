/* An exported Paddle model: records, in one file or one each, and the programs that name them.
 * export.c loads it, export_write.c plans its files, and export_create.c makes a new one. */
#ifndef CKPTFS_PADDLE_EXPORT_H
#define CKPTFS_PADDLE_EXPORT_H

#include "core/format/paddle/programs.h"

/* The part's `own`. */
typedef struct {
    const Model *model;
    Source *params;         /* the combined file, or NULL */
    const char *folder;     /* where each variable has its own file, or NULL */
    VEC(Source *) programs; /* in the order of the model's */
    Source *info;           /* or NULL */
    VEC(Source *) copies; /* other methods' parameter files, which hold some of the same tensors */
} PaddleExport;

/* Finds the copies of the model's tensors in other methods' files. It is in methods.c. */
int export_find_copies(Model *model, PaddleExport *export, Err *err);
typedef VEC(const Item *) Items;
Items export_children(Arena *arena, const Item *folder, bool sorted);
/* Joins the items' records, one after another. The draft is NULL for new tensors. */
Blob *export_combine(Arena *arena, const Draft *draft, Items items);

int export_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err);
int export_create(Export *export, Blob **out, Err *err);

#endif
