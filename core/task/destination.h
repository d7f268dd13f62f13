/* Where a conversion is written, and what it replaces there. All of this runs below an arena guard.
 */
#ifndef CKPTFS_TASK_DESTINATION_H
#define CKPTFS_TASK_DESTINATION_H

#include "core/store/store.h"
#include "core/task/request.h"

typedef struct {
    Arena *arena;
    const char *path;         /* of the one file, or of the folder of the weights */
    const char *weights_name; /* see Request */
    bool is_folder;           /* it was named as one, and not as a file with shards beside it */
    bool force;
    /* Set by destination_open(). */
    Disk *disk;        /* what lies beside the files */
    VEC(Source *) old; /* the files that are replaced or removed */
    Store store;       /* the checkpoint that they belong to, if they load as one */
} Destination;

/* Fails with EEXIST if something is there and `force` is not set, and with EBUSY if that is mounted
 * for writing. The destination must last as long as its arena. */
int destination_open(Destination *d, Err *err);
/* Takes the place of destination_open() for a conversion whose files are known, and go in the
 * folder `path`. The other files of a checkpoint that they replace are to be removed. */
int destination_open_files(Destination *d, const Converted *converted, Err *err);
/* Writes all of the files or none. What they replace can be brought back by undo. */
int destination_write(Destination *d, const Converted *converted, Export *export, Err *err);

#endif
