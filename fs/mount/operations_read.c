/* libfuse's requests that change nothing, and the table of them all. */
#include "fs/mount/daemon.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* What may change is never cached, so that no change needs the kernel to be told of it. */
static const double FOREVER = 86400;
/* The largest read whose reply fits the pipe that an ordinary user may have. */
enum { DIRECT_BLOCK = 1 << 19 };

static Tree *lock_tree(Daemon *d)
{
    pthread_rwlock_wrlock(&d->tree);
    return &d->editor.tree;
}

static void unlock_tree(Daemon *d)
{
    pthread_rwlock_unlock(&d->tree);
}

static double attr_timeout(const Daemon *d, const Node *node)
{
    bool changes = node->kind == NODE_LOG || (d->editor.tree.store.writable && !node->folder);
    return changes ? 0 : FOREVER;
}

/* The folders of program/ have names that last, but for those of variables and ops. */
static double entry_timeout(const Daemon *d, const Node *node)
{
    const Link *name = node->names;
    bool lasts = name && (name->folder->area == AREA_FIXED ||
                          (node->area == AREA_PROGRAM && node->folder && !shelf_is_renamed(node)));
    return lasts || !d->editor.tree.store.writable ? FOREVER : 0;
}

static int describe(Daemon *d, Node *node, struct stat *st, Err *err)
{
    TRY(tree_stat(&d->editor.tree, node, st, err));
    st->st_uid = d->uid;
    st->st_gid = d->gid;
    st->st_mode &= d->mode_mask;
    if (d->options.direct_io)
        st->st_blksize = DIRECT_BLOCK;
    return 0;
}

int fill_entry(Daemon *d, Node *node, struct fuse_entry_param *entry, Err *err)
{
    *entry = (struct fuse_entry_param){.ino = (uintptr_t)node,
                                       .attr_timeout = attr_timeout(d, node),
                                       .entry_timeout = entry_timeout(d, node)};
    TRY(describe(d, node, &entry->attr, err));
    node_hold(node);
    return 0;
}

void fill_file_info(const Daemon *d, Handle *handle, struct fuse_file_info *fi)
{
    fi->fh = (uintptr_t)handle;
    fi->direct_io = !handle_is_paged(handle) || d->options.direct_io;
    fi->keep_cache = handle->same_as_cached && !fi->direct_io;
    fi->noflush = !handle->writable;
}

static void op_init(void *daemon, struct fuse_conn_info *connection)
{
    Daemon *d = daemon;
    connection->want &= ~(unsigned)(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_READDIRPLUS_AUTO);
    connection->want |= connection->capable & FUSE_CAP_SPLICE_WRITE;
    if (d->ready >= 0 && write(d->ready, "", 1) == 1)
        close(d->ready);
    d->ready = -1;
}

static void op_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    Daemon *d = daemon_of(req);
    struct fuse_entry_param entry;
    Node *node;
    Err err;
    int rc = tree_lookup(lock_tree(d), node_of(req, parent), name, &node, &err);
    if (rc == 0)
        rc = fill_entry(d, node, &entry, &err);
    unlock_tree(d);
    if (rc < 0)
        fuse_reply_err(req, -rc);
    else
        fuse_reply_entry(req, &entry);
}

/* Freeing a node may free its pending state, which a commit in progress is looking at. */
static void release_node(Daemon *d, Node *node, uint64_t refs)
{
    Tree *tree = lock_tree(d);
    bool last = node->refs == refs;
    if (!last)
        node_release(tree, node, refs);
    unlock_tree(d);
    if (!last)
        return;
    daemon_begin_edit(d);
    node_release(tree, node, refs);
    daemon_end_edit(d);
}

static void op_forget(fuse_req_t req, fuse_ino_t ino, uint64_t count)
{
    if (ino != FUSE_ROOT_ID)
        release_node(daemon_of(req), node_of(req, ino), count);
    fuse_reply_none(req);
}

void op_getattr(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi)
{
    Daemon *d = daemon_of(req);
    struct stat st;
    Err err;
    lock_tree(d);
    int rc = describe(d, node_of(req, ino), &st, &err);
    double timeout = attr_timeout(d, node_of(req, ino));
    unlock_tree(d);
    if (rc < 0)
        fuse_reply_err(req, -rc);
    else
        fuse_reply_attr(req, &st, timeout);
}

static void op_access(fuse_req_t req, fuse_ino_t ino, int mask)
{
    const Node *node = node_of(req, ino);
    bool writable = tree_is_writable(lock_tree(daemon_of(req)), node);
    unlock_tree(daemon_of(req));
    fuse_reply_err(req,
                   ((mask & W_OK) && !writable) || ((mask & X_OK) && !node->folder) ? EACCES : 0);
}

typedef struct {
    fuse_req_t req;
    char *at;
    size_t n, cap;
} Page;

static bool add_entry(void *context, const char *name, Node *node, uint64_t next)
{
    Page *page = context;
    struct fuse_entry_param entry = {.attr.st_mode = S_IFDIR, .attr.st_ino = node->ino};
    Err ignored;
    size_t size = fuse_add_direntry_plus(page->req, NULL, 0, name, NULL, 0);
    if (size > page->cap - page->n)
        return false;
    bool dots = strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
    /* An entry with no inode is only a name, and its size is asked for when someone wants it. */
    if (!dots &&
        (node->kind > NODE_FILE || fill_entry(daemon_of(page->req), node, &entry, &ignored) < 0))
        entry = (struct fuse_entry_param){.attr.st_mode = node->folder ? S_IFDIR : S_IFREG,
                                          .attr.st_ino = node->ino};
    page->n +=
        fuse_add_direntry_plus(page->req, page->at + page->n, size, name, &entry, (off_t)next + 2);
    return true;
}

static void op_readdirplus(fuse_req_t req, fuse_ino_t ino, size_t size, off_t off,
                           struct fuse_file_info *fi)
{
    Page page = {req, malloc(size), 0, size};
    Node *folder = node_of(req, ino);
    Err err;
    Tree *tree = lock_tree(daemon_of(req));
    int rc = page.at ? 0 : -ENOMEM;
    if (rc == 0 && off < 1)
        add_entry(&page, ".", folder, UINT64_MAX);
    if (rc == 0 && off < 2)
        add_entry(&page, "..", folder->names ? folder->names->folder : folder, 0);
    if (rc == 0)
        rc = tree_list(tree, folder, (uint64_t)MAX(off - 2, 0), add_entry, &page, &err);
    unlock_tree(daemon_of(req));
    if (rc < 0 && page.n == 0)
        fuse_reply_err(req, -rc);
    else
        fuse_reply_buf(req, page.at, page.n);
    free(page.at);
}

void close_handle(Daemon *d, Handle *handle)
{
    Node *node = handle->node;
    if (handle->writable) {
        daemon_begin_edit(d);
        edit_release(&d->editor, handle);
        daemon_end_edit(d);
        return;
    }
    Tree *tree = lock_tree(d);
    node_hold(node);
    tree_close(tree, handle);
    unlock_tree(d);
    release_node(d, node, 1);
}

static void op_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi)
{
    Daemon *d = daemon_of(req);
    Node *node = node_of(req, ino);
    Handle *handle;
    Err err;
    if ((fi->flags & O_ACCMODE) != O_RDONLY || (fi->flags & O_TRUNC)) {
        op_open_for_writing(req, ino, fi);
        return;
    }
    if (node->kind == NODE_STATUS)
        pthread_mutex_lock(&d->editing);
    int rc = tree_open(lock_tree(d), node, &handle, &err);
    if (rc == 0 && node->kind == NODE_STATUS)
        edit_status(&d->editor, &handle->text, &err);
    if (rc == 0)
        fill_file_info(d, handle, fi);
    rc = daemon_refuse(d, node, NULL, rc, &err);
    unlock_tree(d);
    if (node->kind == NODE_STATUS)
        pthread_mutex_unlock(&d->editing);
    if (rc)
        fuse_reply_err(req, rc);
    else if (fuse_reply_open(req, fi) < 0)
        close_handle(d, handle);
}

/* Has the kernel copy straight from the checkpoint's pages to the reader's, or returns false. A
 * failing disk makes such a reply short, which only direct_io does not take for the file's end. */
static bool reply_from_file(fuse_req_t req, Source *source, Span run)
{
    enum { WORTH_A_LEASE = 1 << 16, PAGE = 4096, TOO_CLOSE = 32 };
    /* AMD's string copy crawls where its target lies just past its source, modulo a page. */
    bool crawls = run.off % PAGE > PAGE - TOO_CLOSE;
    if (!daemon_of(req)->options.direct_io || run.len < WORTH_A_LEASE || crawls ||
        !source_hold(source))
        return false;
    struct fuse_bufvec pages = FUSE_BUFVEC_INIT(run.len);
    pages.buf[0].flags = FUSE_BUF_IS_FD | FUSE_BUF_FD_SEEK | FUSE_BUF_FD_RETRY;
    pages.buf[0].fd = source->fd;
    pages.buf[0].pos = (off_t)run.off;
    fuse_reply_data(req, &pages, 0);
    source_let_go(source);
    return true;
}

static void op_read(fuse_req_t req, fuse_ino_t ino, size_t size, off_t off,
                    struct fuse_file_info *fi)
{
    Daemon *d = daemon_of(req);
    Handle *handle = handle_of(fi);
    Err err;
    if (handle_is_paged(handle))
        pthread_rwlock_rdlock(&d->tree);
    else
        lock_tree(d);
    Span run;
    Source *source = tree_locate(handle, size, (uint64_t)off, &run);
    if (source)
        source_read_ahead(source, run.off, run.len);
    if (source && reply_from_file(req, source, run)) {
        unlock_tree(d);
        return;
    }
    char *bytes = malloc(size + 1);
    int rc = bytes ? tree_read(&d->editor.tree, handle, bytes, &size, (uint64_t)off, &err)
                   : FAIL_MEMORY(&err);
    unlock_tree(d);
    if (rc < 0) {
        lock_tree(d);
        rc = daemon_refuse(d, handle->node, NULL, rc, &err);
        unlock_tree(d);
        fuse_reply_err(req, rc);
    } else {
        fuse_reply_buf(req, bytes, size);
    }
    free(bytes);
}

static void op_release(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi)
{
    close_handle(daemon_of(req), handle_of(fi));
    fuse_reply_err(req, 0);
}

static void reply_sized(fuse_req_t req, int rc, Buf *value, size_t room)
{
    if (rc < 0 || value->failed || (room && value->n > room))
        fuse_reply_err(req, rc < 0 ? -rc : value->failed ? ENOMEM : ERANGE);
    else if (room == 0)
        fuse_reply_xattr(req, value->n);
    else
        fuse_reply_buf(req, value->at, value->n);
    buf_free(value);
}

static void op_getxattr(fuse_req_t req, fuse_ino_t ino, const char *name, size_t size)
{
    Buf value = {0};
    Err err;
    pthread_rwlock_rdlock(&daemon_of(req)->tree);
    int rc = tree_getxattr(node_of(req, ino), name, &value, &err);
    unlock_tree(daemon_of(req));
    reply_sized(req, rc, &value, size);
}

static void op_listxattr(fuse_req_t req, fuse_ino_t ino, size_t size)
{
    Buf names = {0};
    pthread_rwlock_rdlock(&daemon_of(req)->tree);
    tree_listxattr(node_of(req, ino), &names);
    unlock_tree(daemon_of(req));
    reply_sized(req, 0, &names, size);
}

/* Used is what the tensors take, and free is what the checkpoint's own filesystem has. */
static void op_statfs(fuse_req_t req, fuse_ino_t ino)
{
    enum { BLOCK = 4096 };
    struct statvfs below = {0}, st = {.f_bsize = BLOCK, .f_frsize = BLOCK, .f_namemax = 255};
    const Store *store = &lock_tree(daemon_of(req))->store;
    if (store->writable)
        statvfs((store->input ? store->input : store->model)->main, &below);
    for (size_t i = 0; i < store->model->storages.n; i++)
        st.f_blocks += (store->model->storages.at[i]->blob->size + BLOCK - 1) / BLOCK;
    st.f_files = MOST_ITEMS;
    st.f_ffree = st.f_favail = MOST_ITEMS - MIN(store->model->items.n, (size_t)MOST_ITEMS);
    unlock_tree(daemon_of(req));
    st.f_bfree = st.f_bavail = below.f_bavail * below.f_frsize / BLOCK;
    st.f_blocks += st.f_bfree;
    fuse_reply_statfs(req, &st);
}

static void op_ioctl(fuse_req_t req, fuse_ino_t ino, unsigned command, void *argument,
                     struct fuse_file_info *fi, unsigned flags, const void *in, size_t in_size,
                     size_t out_size)
{
    Daemon *d = daemon_of(req);
    uid_t caller = fuse_req_ctx(req)->uid;
    if (node_of(req, ino)->kind != NODE_CONTROL || command != CONTROL_IOCTL ||
        in_size != sizeof(Request))
        fuse_reply_err(req, ENOTTY);
    else if (caller != 0 && caller != geteuid())
        fuse_reply_err(req, EPERM);
    else
        fuse_reply_ioctl(req, control_answer(d, in, &handle_of(fi)->text), NULL, 0);
}

const struct fuse_lowlevel_ops mount_operations = {
    .init = op_init,
    .lookup = op_lookup,
    .forget = op_forget,
    .getattr = op_getattr,
    .setattr = op_setattr,
    .access = op_access,
    .readdirplus = op_readdirplus,
    .open = op_open,
    .create = op_create,
    .read = op_read,
    .write = op_write,
    .flush = op_flush,
    .fsync = op_fsync,
    .fsyncdir = op_fsyncdir,
    .release = op_release,
    .mkdir = op_mkdir,
    .unlink = op_unlink,
    .rmdir = op_rmdir,
    .rename = op_rename,
    .link = op_link,
    .symlink = op_symlink,
    .getxattr = op_getxattr,
    .listxattr = op_listxattr,
    .setxattr = op_setxattr,
    .removexattr = op_removexattr,
    .statfs = op_statfs,
    .ioctl = op_ioctl,
};
