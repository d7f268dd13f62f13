/* Reading and writing all of `len` bytes of a file. Each gives -1 with errno on failure. */
#ifndef CKPTFS_FILE_H
#define CKPTFS_FILE_H

#include <stddef.h>
#include <stdint.h>

/* Fails with ENODATA if the file ends first. */
int read_fully(int fd, void *to, size_t len, uint64_t off);
int write_fully(int fd, const void *from, size_t len, uint64_t off);

#endif
