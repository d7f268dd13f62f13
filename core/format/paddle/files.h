/* Which files make up one exported Paddle model. Content says what a file is, and names say which
 * belong together. Paths are made in the disk's arena. */
#ifndef CKPTFS_PADDLE_FILES_H
#define CKPTFS_PADDLE_FILES_H

#include "core/format/format.h"

/* The main file is the combined parameters, or else the program, or else the folder. */
int paddle_probe(Probe *probe, Err *err);

/* The programs whose parameters are in this file. */
StrVec paddle_programs_of(Disk *disk, const char *params);
/* The programs that were exported along with this one: of its kind, and alike in name up to the
 * first dot. */
StrVec paddle_programs_beside(Disk *disk, const char *program);
/* The .info file that goes with a main file, or NULL. */
const char *paddle_info_of(Disk *disk, const char *main);
/* The files of a model that has one for each variable, by their paths below its folder. */
typedef struct {
    StrVec names; /* of the files that hold one record, or the start of one */
    size_t whole; /* how many of those files have a whole header */
    StrVec empty;
} VariableFiles;
/* Returns false if a file holds several records, is a program, or is named as a combined file.
 * Backups are not listed. */
bool paddle_list_variables(Disk *disk, const char *folder, const char *below, VariableFiles *out);
/* The other parameter files that jit.load takes along with `params`: one for each method. */
StrVec paddle_params_of_methods(Disk *disk, const char *params);
bool paddle_is_one_record(Disk *disk, const char *path);
bool paddle_named_as_params(const char *path);

#endif
