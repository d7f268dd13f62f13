/* The seam through which every change to a disk goes, so that a test can fail or cut any call. */
#ifndef CKPTFS_IO_H
#define CKPTFS_IO_H

#include "core/blob/blob.h"

#include <sys/types.h>

/* Each member behaves as the system call of its name does. */
typedef struct {
    int (*open)(const char *path, int flags, mode_t mode);
    int (*close)(int fd);
    ssize_t (*pwrite)(int fd, const void *bytes, size_t len, off_t off);
    ssize_t (*copy_file_range)(int from, off_t *from_off, int to, off_t *to_off, size_t len,
                               unsigned flags);
    int (*ftruncate)(int fd, off_t size);
    int (*fsync)(int fd);
    int (*rename)(const char *from, const char *to);
    int (*unlink)(const char *path);
    int (*mkdir)(const char *path, mode_t mode);
} Io;

extern const Io io_system;

/* A file being written. `fd` is -1 once it is closed. */
typedef struct {
    const Io *io;
    const char *path;
    int fd;
} Output;

/* Makes a new file in place of any of that name, never following a link. */
int output_create(Output *out, const Io *io, const char *path, mode_t mode, Err *err);
int output_open(Output *out, const Io *io, const char *path, Err *err);
int output_bytes(Output *out, const void *bytes, size_t len, uint64_t off, Err *err);
/* Long runs of other files are copied by the kernel, which shares them where it can. */
int output_span(Output *out, Span span, uint64_t off, Err *err);
int output_truncate(Output *out, uint64_t size, Err *err);
int output_sync(Output *out, Err *err);
/* Closes the file if it is open. Returns `rc` if that is a failure already, else how the closing
 * went. */
int output_close(Output *out, int rc, Err *err);

int io_rename(const Io *io, const char *from, const char *to, Err *err);
/* Succeeds if the file is not there. */
int io_remove(const Io *io, const char *path, Err *err);
int io_sync_folder(const Io *io, const char *folder, Err *err);
/* Makes a folder and those above it, durably. */
int io_make_folders(const Io *io, const char *folder, Err *err);

#endif
