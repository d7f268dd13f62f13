#include "fs/mount/operations_write.h"

#include "fs/edit/commit.h"
#include "fs/edit/describe.h"
#include "fs/edit/files.h"
#include "fs/edit/names.h"
#include "fs/edit/rename.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>

enum { PATIENCE = 1000 };

typedef struct {
    Daemon *d;
    Editor *ed;
    int64_t deadline;
    int rc;
    Err err;
} Call;

/* Runs a call of the editor, and again for up to a second while it is busy. Both locks stay held
 * for what must follow, until finish(). */
#define CALL(c, req, call)                                                                    \
    for (begin(c, req);                                                                       \
         (c)->rc == 0 && ((c)->rc = (call)) == -EBUSY && daemon_wait((c)->d, (c)->deadline);) \
    (c)->rc = 0

static void begin(Call *c, fuse_req_t req)
{
    c->d = daemon_of(req);
    c->ed = &c->d->editor;
    daemon_begin_edit(c->d);
    c->deadline = clock_steady() + PATIENCE;
    c->rc = daemon_check_open(c->d, &c->err);
}

/* Replies only if the call failed, and returns whether it did. */
static bool failed(Call *c, fuse_req_t req, const Node *node, const char *name)
{
    int error = daemon_refuse(c->d, node, name, c->rc, &c->err);
    daemon_end_edit(c->d);
    if (error)
        fuse_reply_err(req, error);
    return error;
}

static void finish(Call *c, fuse_req_t req, const Node *node, const char *name)
{
    if (!failed(c, req, node, name))
        fuse_reply_err(req, 0);
}

static void finish_with_entry(Call *c, fuse_req_t req, const Node *folder, const char *name,
                              Node *node)
{
    struct fuse_entry_param entry;
    if (c->rc == 0)
        c->rc = fill_entry(c->d, node, &entry, &c->err);
    if (!failed(c, req, folder, name))
        fuse_reply_entry(req, &entry);
}

void op_open_for_writing(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi)
{
    Call c;
    Handle *handle = NULL;
    CALL(&c, req, edit_open(c.ed, node_of(req, ino), fi->flags & O_TRUNC, &handle, &c.err));
    if (c.rc == 0)
        fill_file_info(c.d, handle, fi);
    bool is_suspect = c.rc == 0 && kernel_cache_is_suspect(&c.d->cache, node_of(req, ino));
    if (!failed(&c, req, node_of(req, ino), NULL))
        reply_open(req, ino, fi, is_suspect);
}

void op_create(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode,
               struct fuse_file_info *fi)
{
    Call c;
    Handle *handle = NULL;
    struct fuse_entry_param entry;
    CALL(&c, req, edit_create(c.ed, node_of(req, parent), name, &handle, &c.err));
    if (c.rc == 0) {
        fill_file_info(c.d, handle, fi);
        if ((c.rc = fill_entry(c.d, handle->node, &entry, &c.err)) < 0)
            edit_release(c.ed, handle);
    }
    if (!failed(&c, req, node_of(req, parent), name) && fuse_reply_create(req, &entry, fi) < 0)
        close_handle(c.d, handle);
}

void op_write(fuse_req_t req, fuse_ino_t ino, const char *bytes, size_t len, off_t off,
              struct fuse_file_info *fi)
{
    Call c;
    CALL(&c, req,
         edit_write(c.ed, handle_of(fi), bytes, len, (uint64_t)off, fi->writepage, &c.err));
    if (!failed(&c, req, node_of(req, ino), NULL))
        fuse_reply_write(req, len);
}

void op_flush(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi)
{
    Call c;
    daemon_lock_tree(daemon_of(req));
    bool reads = handle_of(fi)->use == HANDLE_READS;
    daemon_unlock_tree(daemon_of(req));
    if (reads) {
        fuse_reply_err(req, 0);
        return;
    }
    CALL(&c, req, edit_flush(c.ed, handle_of(fi), &c.err));
    finish(&c, req, node_of(req, ino), NULL);
}

void op_fsync(fuse_req_t req, fuse_ino_t ino, int datasync, struct fuse_file_info *fi)
{
    Call c;
    CALL(&c, req, edit_fsync(c.ed, handle_of(fi), &c.err));
    finish(&c, req, node_of(req, ino), NULL);
}

void op_fsyncdir(fuse_req_t req, fuse_ino_t ino, int datasync, struct fuse_file_info *fi)
{
    Call c;
    CALL(&c, req, edit_gather(c.ed, CONSENT_TO_EMPTY, &c.err));
    finish(&c, req, NULL, NULL);
}

/* A mode and an owner are accepted and not kept, so that copying tools succeed. */
static int set_attributes(Editor *ed, Node *node, Handle *handle, const struct stat *attr,
                          int valid, Err *err)
{
    if (valid & FUSE_SET_ATTR_SIZE)
        TRY(edit_truncate(ed, node, handle, (uint64_t)attr->st_size, err));
    if (valid & FUSE_SET_ATTR_MTIME_NOW)
        clock_gettime(CLOCK_REALTIME, &node->mtime);
    else if (valid & FUSE_SET_ATTR_MTIME)
        node->mtime = attr->st_mtim;
    return 0;
}

void op_setattr(fuse_req_t req, fuse_ino_t ino, struct stat *attr, int valid,
                struct fuse_file_info *fi)
{
    Call c;
    Handle *handle = fi && (valid & FUSE_SET_ATTR_SIZE) ? handle_of(fi) : NULL;
    CALL(&c, req, set_attributes(c.ed, node_of(req, ino), handle, attr, valid, &c.err));
    if (!failed(&c, req, node_of(req, ino), NULL))
        reply_attributes(req, node_of(req, ino), false);
}

void op_mkdir(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode)
{
    Call c;
    Node *node = NULL;
    CALL(&c, req, edit_mkdir(c.ed, node_of(req, parent), name, &node, &c.err));
    finish_with_entry(&c, req, node_of(req, parent), name, node);
}

void op_link(fuse_req_t req, fuse_ino_t ino, fuse_ino_t parent, const char *name)
{
    Call c;
    Node *node = NULL;
    CALL(&c, req, edit_link(c.ed, node_of(req, ino), node_of(req, parent), name, &node, &c.err));
    finish_with_entry(&c, req, node_of(req, parent), name, node);
}

void op_mknod(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode, dev_t device)
{
    Call c;
    Node *node = NULL;
    CALL(&c, req, edit_mknod(c.ed, node_of(req, parent), name, mode, &node, &c.err));
    finish_with_entry(&c, req, node_of(req, parent), name, node);
}

void op_symlink(fuse_req_t req, const char *target, fuse_ino_t parent, const char *name)
{
    op_mknod(req, parent, name, S_IFLNK, 0);
}

void op_fallocate(fuse_req_t req, fuse_ino_t ino, int mode, off_t off, off_t len,
                  struct fuse_file_info *fi)
{
    Call c;
    CALL(&c, req, edit_fallocate(c.ed, handle_of(fi), mode, (uint64_t)off, (uint64_t)len, &c.err));
    finish(&c, req, node_of(req, ino), NULL);
}

static int remove_name(Call *c, int (*edit)(Editor *, Node *, const char *, Err *), Node *folder,
                       const char *name)
{
    Naming naming = {.names = {{folder, name}}};
    Tree *tree = &c->ed->tree;
    naming_begin(tree, &naming);
    return naming_end(tree, &naming, false, edit(c->ed, folder, name, &c->err));
}

void op_unlink(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    Call c;
    CALL(&c, req, remove_name(&c, edit_unlink, node_of(req, parent), name));
    finish(&c, req, node_of(req, parent), name);
}

void op_rmdir(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    Call c;
    CALL(&c, req, remove_name(&c, edit_rmdir, node_of(req, parent), name));
    finish(&c, req, node_of(req, parent), name);
}

static int move_name(Call *c, Node *folder, const char *name, Node *to_folder, const char *to_name,
                     unsigned flags)
{
    Naming naming = {.names = {{folder, name}, {to_folder, to_name}}};
    Tree *tree = &c->ed->tree;
    naming_begin(tree, &naming);
    return naming_end(tree, &naming, flags & RENAME_EXCHANGE,
                      edit_rename(c->ed, folder, name, to_folder, to_name, flags, &c->err));
}

void op_rename(fuse_req_t req, fuse_ino_t parent, const char *name, fuse_ino_t to_parent,
               const char *to_name, unsigned flags)
{
    Call c;
    CALL(&c, req,
         move_name(&c, node_of(req, parent), name, node_of(req, to_parent), to_name, flags));
    if (c.rc < 0)
        err_prefix(&c.err, "cannot rename '%s' to this name", name);
    finish(&c, req, node_of(req, to_parent), to_name);
}

void op_setxattr(fuse_req_t req, fuse_ino_t ino, const char *name, const char *value, size_t size,
                 int flags)
{
    Call c;
    /* Every copying tool tries an ACL, and needs no line in the log to get over it. */
    if (!str_starts(str(name), "user.")) {
        fuse_reply_err(req, ENOTSUP);
        return;
    }
    CALL(&c, req, edit_setxattr(c.ed, node_of(req, ino), name, (Str){value, size}, flags, &c.err));
    finish(&c, req, node_of(req, ino), NULL);
}

void op_removexattr(fuse_req_t req, fuse_ino_t ino, const char *name)
{
    Call c;
    CALL(&c, req, edit_removexattr(c.ed, node_of(req, ino), name, &c.err));
    finish(&c, req, node_of(req, ino), NULL);
}
