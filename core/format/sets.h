/* Sets of files that belong together, as their names show. */
#ifndef CKPTFS_SETS_H
#define CKPTFS_SETS_H

#include "core/format/format.h"

/* A file whose name fits a pattern. */
typedef struct {
    Str name;
    Str wild;           /* what the pattern's star stands for */
    uint64_t number[3]; /* what each of its # stands for */
} RankFile;

typedef VEC(RankFile) RankFiles;

/* The files of a folder that fit, in the order of their numbers. In the pattern, # stands for
 * digits, and a star at its start for any text. */
RankFiles rank_files(Disk *disk, const char *folder, const char *pattern);

/* Whether the file is the metadata of a distributed checkpoint whose pieces lie beside it. */
bool set_is_described_by(Disk *disk, const char *path);
/* Whether a distributed checkpoint would break if this one file were replaced. */
bool set_depends_on(Disk *disk, const char *path);

/* For a model of one file: warns that the rest of the set is not shown, and bars the changes that
 * would put the file out of step with it. */
void set_note(Model *model);

#endif
