/* The files and folders at and around one address, as a loader asks for them. A file's path is an
 * address too, and none outside the site's root is ever found. One thread at a time calls these
 * functions, below an arena guard, while any number may read the files.
 *
 * Some of the functions can only say "no" when the server fails. They keep the failure for
 * remote_check(). */
#ifndef CKPTFS_REMOTE_H
#define CKPTFS_REMOTE_H

#include "core/blob/source.h"

typedef struct Remote Remote;

/* Makes no request. The remote closes with the arena, and its sources must not outlast that. */
int remote_open(Arena *arena, const char *typed, Remote **out, Err *err);
/* The path that was typed, without its secrets. */
const char *remote_named(const Remote *remote);
bool remote_covers(const Remote *remote, const char *path);

int remote_source(Remote *remote, Arena *arena, const char *path, Source **out, Err *err);
bool remote_has_file(Remote *remote, const char *path);
bool remote_has_folder(Remote *remote, const char *path);
/* Gives all the names in a folder, in no order. If the server will not list the folder, it gives no
 * names and fails with the reason. */
int remote_list(Remote *remote, const char *folder, StrVec *names, Err *err);
/* Starts to open many files at once. With `heads`, their first bytes are fetched too. */
void remote_prepare(Remote *remote, StrVec paths, bool heads);

/* Gives a failure that was kept, in place of `rc`. Otherwise it gives `rc`, and adds to its message
 * what the server has said about the files that were not found. */
int remote_check(Remote *remote, int rc, Err *err);
/* Many servers deny access to a file that is not there, so one that is denied counts as missing.
 * This says what the server said of the first such file, or gives NULL. */
const char *remote_denial(Remote *remote);
/* From now on, a failed read does not make later reads fail. Gives the address of a file whose
 * changes the server would not show, or NULL. */
const char *remote_end_loading(Remote *remote);

#endif
