/* A model as a new file of another format. Below an arena guard. */
#ifndef CKPTFS_CONVERT_H
#define CKPTFS_CONVERT_H

#include "core/task/request.h"

/* A format that can be made: the one with this name, or if that is NULL, with the path's suffix. */
int convert_find_format(const char *name, const char *path, const Format **out, Err *err);

/* Appends the names of those formats. */
void convert_list_formats(Buf *out);

/* `export` has its arena and program set, and gets its remarks. Fails with EINVAL if the format
 * cannot hold some tensor. */
int convert_model(const Model *model, Request *request, Export *export, Converted *out, Err *err);
/* Adds a remark if the input has replicas of a tensor of the output that disagree. It reads them.
 */
int convert_check_replicas(const Converted *converted, Export *export, Err *err);

#endif
