/* A model as a new file of another format. Below an arena guard. */
#ifndef CKPTFS_CONVERT_H
#define CKPTFS_CONVERT_H

#include "core/task/request.h"

/* Finds a format that convert can write: by `name`, or if that is NULL, by the path's suffix. */
int convert_find_format(const char *name, const char *path, const Format **out, Err *err);

/* Appends the names of the formats that convert can write. */
void convert_list_formats(Buf *out);

/* `export` has its arena and program set, and gets its remarks. Fails with EINVAL if the format
 * cannot hold some tensor. */
int convert_model(const Model *model, Request *request, Export *export, Converted *out, Err *err);
/* Reads the input's replicas of each tensor that is written, and adds a remark if they disagree. */
int convert_check_replicas(const Converted *converted, Export *export, Err *err);

#endif
