/* Whether one file of a checkpoint can be given other content. Below an arena guard. */
#ifndef CKPTFS_TASK_REPLACE_H
#define CKPTFS_TASK_REPLACE_H

#include "core/task/request.h"

/* `file` is one of the model's sources. Fails with EINVAL if the model's other files would then no
 * longer go with it. What only deserves a warning is added to the export's remarks. */
int replace_check(const Model *model, Source *file, const Converted *converted, Export *export,
                  Err *err);

#endif
