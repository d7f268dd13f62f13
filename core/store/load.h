/* Loading a model. The caller frees it with model_free(). */
#ifndef CKPTFS_LOAD_H
#define CKPTFS_LOAD_H

#include "core/history/folder.h"
#include "core/store/locate.h"

/* Loads the checkpoint that `path` names, as it is once any unfinished commit is finished.
 * "CKPT@N", if nothing has that name, is CKPT as it was N steps ago. `program` may be NULL. Writes
 * nothing. */
int model_open(const char *path, const char *program, bool salvage, Model **out, Err *err);
/* Like model_open(), with a history that is not the default one. */
int model_open_with(const char *path, const char *program, const HistoryOptions *history,
                    Model **out, Err *err);
/* Like model_open(), for one file, as if no other lay beside it. */
int model_open_alone(const char *path, Model **out, Err *err);
/* Loads a checkpoint whose place is known, with `outcomes` laid over the disk. If the location has
 * no format, that is found out. */
int model_open_planned(const Location *location, const Outcome *outcomes, size_t n, Model **out,
                       Err *err);

Location model_location(const Model *model);
/* Whether a journal that was found while the model was loaded is about its files. */
bool model_owns_journal(Model *model, const FoundJournal *found);

#endif
