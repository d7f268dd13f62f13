/* A file that opens alone, though its name and its neighbours show that it is one of a set. */
#ifndef CKPTFS_SETS_H
#define CKPTFS_SETS_H

#include "core/format/format.h"

/* For a model of one file: warns that the rest of the set is not shown, and bars the changes that
 * would put the file out of step with it. */
void set_note(Model *model);

#endif
