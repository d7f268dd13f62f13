/* Scratch folders for the test programs. These abort where they cannot go on. */
#ifndef CKPTFS_TEST_FILES_H
#define CKPTFS_TEST_FILES_H

#include "core/base/arena.h"

/* In memory where there is such a place, as it is refilled thousands of times. */
const char *folder_temporary(Arena *arena);
/* These two pass over subfolders. The first is false if `from` is no folder. */
bool folder_copy(const char *from, const char *to);
void folder_empty(const char *folder);
/* Of the name, mode and bytes of each file, but for those in subfolders. */
uint64_t folder_digest(const char *folder);
void file_copy(const char *from, const char *to);

#endif
