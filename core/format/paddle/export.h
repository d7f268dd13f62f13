/* An exported Paddle model: records, in one file or one each, and the programs that name them.
 * export.c loads it, and export_write.c plans its files. */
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
} PaddleExport;

int export_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err);
int export_create(Export *export, Blob **out, Err *err);

#endif
