/* One neighbourhood of a program, for Graphviz. Below an arena guard. */
#ifndef CKPTFS_TASK_AROUND_H
#define CKPTFS_TASK_AROUND_H

#include "core/model/model.h"

/* `centre` is an op or a variable, by its name or its path. Fails with ENOENT if there is none. The
 * buffer has an arena. */
int around_print(Buf *out, const Model *model, const char *centre, size_t hops, Err *err);

#endif
