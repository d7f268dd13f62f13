/* Scratch folders for the test programs. These abort where they cannot go on. */
#ifndef CKPTFS_TEST_FILES_H
#define CKPTFS_TEST_FILES_H

#include "core/base/arena.h"

/* Makes a folder, in memory if possible, as the tests refill it thousands of times. */
const char *folder_temporary(Arena *arena);
/* folder_copy() and folder_empty() pass over subfolders. folder_copy() returns false if `from` is
 * no folder. */
bool folder_copy(const char *from, const char *to);
void folder_empty(const char *folder);
/* Hashes the name, mode and bytes of each file, except those in subfolders. */
uint64_t folder_digest(const char *folder);
void file_copy(const char *from, const char *to);

#endif
