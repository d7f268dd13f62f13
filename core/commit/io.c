#include "core/commit/io.h"

#include "core/base/path.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WORTH_A_KERNEL_COPY = 1 << 16, KERNEL_STEP = 4 * CHUNK };

static int system_open(const char *path, int flags, mode_t mode)
{
    return open(path, flags, mode);
}

const Io io_system = {system_open, close,  pwrite, copy_file_range, ftruncate, fsync,
                      rename,      unlink, mkdir};

int output_create(Output *out, const Io *io, const char *path, mode_t mode, Err *err)
{
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    *out = (Output){io, path, io->open(path, flags, mode)};
    if (out->fd < 0 && errno == EEXIST && io->unlink(path) == 0)
        out->fd = io->open(path, flags, mode);
    return out->fd < 0 ? FAIL_ERRNO(err, "cannot create '%s'", path) : 0;
}

int output_open(Output *out, const Io *io, const char *path, Err *err)
{
    *out = (Output){io, path, io->open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC, 0)};
    return out->fd < 0 ? FAIL_ERRNO(err, "cannot open '%s' for writing", path) : 0;
}

/* Gets the disk going on a long write, so that the sync at the end has less to wait for. */
static void start_writeback(const Output *out, uint64_t off, size_t len)
{
    if (len >= CHUNK / 2)
        sync_file_range(out->fd, (off_t)off, (off_t)len, SYNC_FILE_RANGE_WRITE);
}

int output_bytes(Output *out, const void *bytes, size_t len, uint64_t off, Err *err)
{
    for (size_t done = 0; done < len;) {
        ssize_t n =
            out->io->pwrite(out->fd, (const char *)bytes + done, len - done, (off_t)(off + done));
        if (n < 0 && errno != EINTR)
            return FAIL_ERRNO(err, "cannot write '%s'", out->path);
        done += n > 0 ? (size_t)n : 0;
    }
    start_writeback(out, off, len);
    return 0;
}

/* The kernel shares only whole blocks, and only if it is asked for nothing else. */
static size_t kernel_step(Span leaf, uint64_t off)
{
    uint64_t len = MIN(leaf.len, (uint64_t)KERNEL_STEP), to_block = -off % SHARED_BLOCK;
    if ((leaf.off - off) % SHARED_BLOCK)
        return len;
    return to_block ? to_block : len - len % SHARED_BLOCK;
}

/* Sets how many bytes were copied, which is none where the kernel cannot do it. */
static int copy_by_kernel(Output *out, Span leaf, int fd, uint64_t off, size_t *copied, Err *err)
{
    off_t from = (off_t)leaf.off, to = (off_t)off;
    ssize_t n = out->io->copy_file_range(fd, &from, out->fd, &to, kernel_step(leaf, off), 0);
    *copied = n > 0 ? (size_t)n : 0;
    if (n < 0 && (errno == EIO || errno == ENOSPC || errno == EDQUOT))
        return FAIL_ERRNO(err, "cannot write '%s'", out->path);
    start_writeback(out, off, *copied);
    /* The kernel went around the blob, and so around its check for another program's changes. */
    char byte;
    return blob_read(leaf.blob, &byte, 1, leaf.off, err);
}

/* Like blob_resolve(), but takes in as much of the span as follows on in the same blob, up to
 * KERNEL_STEP. */
static Span next_run(Span span)
{
    Span run = blob_resolve(span);
    while (run.blob->ops->descriptor && run.len < MIN(span.len, (uint64_t)KERNEL_STEP)) {
        Span more = blob_resolve((Span){span.blob, span.off + run.len, span.len - run.len});
        if (more.blob != run.blob || more.off != run.off + run.len)
            break;
        run.len += more.len;
    }
    return run;
}

typedef struct {
    Output *out;
    uint64_t off;
} Target;

static int write_chunk(void *target, void *bytes, size_t len, uint64_t at, Err *err)
{
    return output_bytes(((Target *)target)->out, bytes, len, ((Target *)target)->off + at, err);
}

int output_span(Output *out, Span span, uint64_t off, Err *err)
{
    char *chunk = malloc(MIN(span.len, (uint64_t)CHUNK) + 1);
    size_t held = 0;
    bool kernel_can = true;
    int rc = chunk ? 0 : FAIL_MEMORY(err);
    blob_will_read(span);
    for (uint64_t at = 0; at < span.len && rc == 0;) {
        Span leaf = next_run((Span){span.blob, span.off + at, span.len - at});
        int fd = leaf.blob->ops->descriptor ? leaf.blob->ops->descriptor(leaf.blob) : -1;
        bool by_kernel = kernel_can && leaf.len >= WORTH_A_KERNEL_COPY && fd >= 0;
        bool is_long = leaf.len > CHUNK && !leaf.blob->ops->descriptor;
        size_t n = 0;
        if (held && (by_kernel || is_long || held == CHUNK)) {
            rc = output_bytes(out, chunk, held, off + at - held, err);
            held = 0;
        } else if (by_kernel) {
            rc = copy_by_kernel(out, leaf, fd, off + at, &n, err);
            kernel_can = n > 0;
        } else if (is_long) {
            rc = blob_scan_ahead(leaf, write_chunk, &(Target){out, off + at}, err);
            n = leaf.len;
        } else {
            n = MIN(leaf.len, CHUNK - held);
            rc = blob_read(leaf.blob, chunk + held, n, leaf.off, err);
            held += n;
        }
        at += n;
    }
    if (rc == 0)
        rc = output_bytes(out, chunk, held, off + span.len - held, err);
    free(chunk);
    return rc;
}

int output_truncate(Output *out, uint64_t size, Err *err)
{
    return out->io->ftruncate(out->fd, (off_t)size) < 0
               ? FAIL_ERRNO(err, "cannot shorten '%s'", out->path)
               : 0;
}

int output_sync(Output *out, Err *err)
{
    return out->io->fsync(out->fd) < 0 ? FAIL_ERRNO(err, "cannot sync '%s'", out->path) : 0;
}

int output_close(Output *out, int rc, Err *err)
{
    if (out->fd >= 0 && out->io->close(out->fd) < 0 && rc == 0)
        rc = FAIL_ERRNO(err, "cannot write '%s'", out->path);
    out->fd = -1;
    return rc;
}

int io_rename(const Io *io, const char *from, const char *to, Err *err)
{
    return io->rename(from, to) < 0
               ? FAIL_ERRNO(err, "cannot rename '%s' to '%s'", from, path_name(to))
               : 0;
}

int io_remove(const Io *io, const char *path, Err *err)
{
    return io->unlink(path) < 0 && errno != ENOENT ? FAIL_ERRNO(err, "cannot remove '%s'", path)
                                                   : 0;
}

int io_sync_folder(const Io *io, const char *folder, Err *err)
{
    Output out = {io, folder, io->open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0)};
    if (out.fd < 0)
        return FAIL_ERRNO(err, "cannot open '%s'", folder);
    /* EINVAL is how a filesystem says that its folders need no syncing. */
    int rc = output_sync(&out, err);
    return output_close(&out, rc == -EINVAL ? 0 : rc, err);
}

int io_make_folders(const Io *io, const char *folder, Err *err)
{
    struct stat st;
    char above[PATH_MAX] = ".";
    if (stat(folder, &st) == 0 && S_ISDIR(st.st_mode))
        return 0;
    int n = (int)(path_name(folder) - folder);
    if (n && errno == ENOENT) {
        snprintf(above, sizeof above, "%.*s", MAX(n - 1, 1), folder);
        TRY(io_make_folders(io, above, err));
    }
    if (io->mkdir(folder, 0777) < 0)
        return FAIL_ERRNO(err, "cannot make the folder '%s'", folder);
    return io_sync_folder(io, above, err);
}
