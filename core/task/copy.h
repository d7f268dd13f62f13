/* A copy of all of a model's files, as the result of a conversion. Below an arena guard. */
#ifndef CKPTFS_TASK_COPY_H
#define CKPTFS_TASK_COPY_H

#include "core/task/destination.h"

/* In a folder the files keep their names. Otherwise they take the stem of the destination's path,
 * which becomes their folder. The destination is not opened yet. */
int copy_files(const Model *model, Meter meter, Destination *d, Converted *out, Err *err);

#endif
