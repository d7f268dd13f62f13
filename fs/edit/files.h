/* A file's content: opening, writing, truncating and flushing. */
#ifndef CKPTFS_FS_EDIT_FILES_H
#define CKPTFS_FS_EDIT_FILES_H

#include "fs/edit/editor.h"

/* Opens a file for writing. The handle ends with edit_release(), which frees it. */
int edit_open(Editor *ed, Node *node, bool truncate, Handle **out, Err *err);
int edit_write(Editor *ed, Handle *handle, const void *bytes, size_t len, uint64_t off, bool mapped,
               Err *err);
/* `handle` may be NULL. */
int edit_truncate(Editor *ed, Node *node, Handle *handle, uint64_t size, Err *err);
/* `mode` is that of fallocate(2). */
int edit_fallocate(Editor *ed, Handle *handle, int mode, uint64_t off, uint64_t len, Err *err);
int edit_flush(Editor *ed, Handle *handle, Err *err);
/* The handle may be one that is open only for reading. */
int edit_fsync(Editor *ed, Handle *handle, Err *err);
void edit_release(Editor *ed, Handle *handle);
/* The mount has ended, and no writer will flush. Frees their handles, and commits nothing. */
void edit_drop_writers(Editor *ed);

#endif
