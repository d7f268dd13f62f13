/* From what a user names, which is any file of a checkpoint, its prefix or its folder, to the
 * checkpoint. */
#ifndef CKPTFS_LOCATE_H
#define CKPTFS_LOCATE_H

#include "core/format/format.h"

typedef struct {
    const Format *format;
    const char *main;
    const char *program; /* or NULL */
} Location;

/* `out->program` is an input too: the program that the user named. Results are in the disk's arena.
 */
int locate(Disk *disk, const char *path, Location *out, Err *err);

#endif
