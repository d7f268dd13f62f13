/* The journal: a file beside the checkpoint that holds all that is needed to finish a commit.
 * docs/storage.md gives its bytes. */
#ifndef CKPTFS_JOURNAL_H
#define CKPTFS_JOURNAL_H

#include "core/blob/patch.h"
#include "core/blob/source.h"
#include "core/commit/io.h"

/* Added to a file's name, to name its journal. */
#define JOURNAL_SUFFIX ".ckptfs-journal"
/* Added to the name of a file's replacement, until that is installed. */
#define NEW_SUFFIX ".ckptfs-new"
/* Added to a keystone's name while it is moved aside. */
#define OLD_SUFFIX ".ckptfs-old"

/* How many of a patch's first bytes are its witness: their old values are in the journal too. */
enum { WITNESS_SIZE = 1 << 16 };

typedef enum { ACTION_PATCH = 1, ACTION_REPLACE, ACTION_CREATE, ACTION_REMOVE, ACTION_KEEP } Action;

typedef struct {
    Action action;
    bool keystone;
    const char *path, *new_path, *old_path, *folder;
    /* The stamps tell the old and the new file from any other. A patched file has only
     * `stamp_after`. */
    uint64_t stamp_before, stamp_after;
    Patches patches;
    Blob *witness; /* the old bytes under the first WITNESS_SIZE bytes of the patches */
    /* The sizes and `extension` are all 0, except for a patched file that changes its size. */
    uint64_t size_before, size_after;
    Span extension; /* the bytes that it gains at its end */
} JournalFile;

static inline bool journal_resizes(const JournalFile *file)
{
    return file->size_before != file->size_after;
}

typedef struct {
    const char *path, *folder;
    VEC(JournalFile) files;
    Source *source; /* of a journal that was read */
} Journal;

/* Where the journal of a checkpoint's main file or folder is. */
const char *journal_path(Arena *arena, const char *main);
Journal *journal_new(Arena *arena, const char *path);
/* The result is good until the next file is added. */
JournalFile *journal_add(Arena *arena, Journal *journal, const char *path, Action action);

/* A hash of a blob's size and of samples of its bytes, and of `mtime` unless that is NULL. */
int journal_stamp(Blob *blob, const struct timespec *mtime, uint64_t *stamp, Err *err);
/* Like journal_stamp(), for a file as it is now, with its mtime. Gives -ENOENT if it is missing. */
int journal_stamp_file(Arena *arena, const char *path, uint64_t *stamp, Err *err);

/* Creates the journal's file and leaves it open in `out`, locked and not yet synced. */
int journal_write(Arena *arena, const Journal *journal, const Io *io, Output *out, Err *err);
/* Fails with EBADMSG for a journal that was not written to its end. */
int journal_read(Arena *arena, const char *path, Journal **out, Err *err);

#endif
