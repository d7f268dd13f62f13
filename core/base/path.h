/* File paths. Results are borrowed from the argument or made in the arena. */
#ifndef CKPTFS_PATH_H
#define CKPTFS_PATH_H

#include "core/base/arena.h"

/* Whether a path starts with http://, https://, hf:// or s3://, in any letter case. Such a path is
 * absolute as it is, and has no links. */
bool path_is_address(const char *path);
/* Refuses an address as a place to write to. */
int path_check_local(const char *path, Err *err);

const char *path_name(const char *path);
const char *path_folder(Arena *arena, const char *path);
const char *path_join(Arena *arena, const char *folder, const char *name);
/* The name without its last extension. */
Str path_stem(const char *path);
/* Whether a name ends in ~, .bak or .orig, in any letter case. */
bool path_is_backup(Str name);
/* What follows "<folder>/" in `path`, or NULL if it lies elsewhere. */
const char *path_below(const char *folder, const char *path);
/* Whether a relative path stays below the folder that it starts from. */
bool path_stays_inside(Str relative);

/* Makes a path absolute, and resolves the links in its folders but not in its last name. The file
 * need not exist. */
const char *path_absolute(Arena *arena, const char *path);
/* Like path_absolute(), but also follows a last name that is a link, even to a missing file. */
const char *path_real(Arena *arena, const char *path);

#endif
