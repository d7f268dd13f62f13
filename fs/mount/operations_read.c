#include "fs/mount/operations_read.h"

#include "fs/mount/control.h"
#include "fs/mount/waiting.h"
#include "fs/tree/file.h"
#include "fs/tree/folder.h"
#include "fs/tree/reports.h"
#include "fs/tree/xattrs.h"

#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

void op_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    Daemon *d = daemon_of(req);
    struct fuse_entry_param entry;
    Node *node;
    Err err;
    int rc = tree_lookup(daemon_lock_tree(d), node_of(req, parent), name, &node, &err);
    if (rc == 0)
        rc = fill_lasting_entry(d, node, &entry, &err);
    daemon_unlock_tree(d);
    if (rc < 0)
        fuse_reply_err(req, -rc);
    else
        fuse_reply_entry(req, &entry);
}

void op_forget(fuse_req_t req, fuse_ino_t ino, uint64_t count)
{
    if (ino != FUSE_ROOT_ID)
        release_node(daemon_of(req), node_of(req, ino), count);
    fuse_reply_none(req);
}

void op_getattr(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi)
{
    reply_attributes(req, node_of(req, ino), true);
}

void op_access(fuse_req_t req, fuse_ino_t ino, int mask)
{
    const Node *node = node_of(req, ino);
    bool writable = tree_is_writable(daemon_lock_tree(daemon_of(req)), node);
    daemon_unlock_tree(daemon_of(req));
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
    if (!dots && (node->kind->sizing == SIZE_ON_DEMAND ||
                  fill_lasting_entry(daemon_of(page->req), node, &entry, &ignored) < 0))
        entry = (struct fuse_entry_param){.attr.st_mode = node->folder ? S_IFDIR : S_IFREG,
                                          .attr.st_ino = node->ino};
    page->n +=
        fuse_add_direntry_plus(page->req, page->at + page->n, size, name, &entry, (off_t)next + 2);
    return true;
}

void op_readdirplus(fuse_req_t req, fuse_ino_t ino, size_t size, off_t off,
                    struct fuse_file_info *fi)
{
    Page page = {req, malloc(size), 0, size};
    Node *folder = node_of(req, ino);
    Err err;
    Tree *tree = daemon_lock_tree(daemon_of(req));
    int rc = page.at ? 0 : -ENOMEM;
    if (rc == 0 && off < 1)
        add_entry(&page, ".", folder, UINT64_MAX);
    if (rc == 0 && off < 2)
        add_entry(&page, "..", folder->names ? folder->names->folder : folder, 0);
    if (rc == 0)
        rc = tree_list(tree, folder, (uint64_t)MAX(off - 2, 0), add_entry, &page, &err);
    daemon_unlock_tree(daemon_of(req));
    if (rc < 0 && page.n == 0)
        fuse_reply_err(req, -rc);
    else
        fuse_reply_buf(req, page.at, page.n);
    free(page.at);
}

/* sendfile() reads no further than the size that the kernel knows, and does not ask for it. */
static void tell_size(Daemon *d, fuse_ino_t ino, const Buf *text)
{
    struct fuse_bufvec bytes = FUSE_BUFVEC_INIT(text->n);
    bytes.buf[0].mem = text->at;
    if (text->n)
        fuse_lowlevel_notify_store(d->session, ino, 0, &bytes, FUSE_BUF_NO_SPLICE);
}

void op_open_for_reading(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi)
{
    Daemon *d = daemon_of(req);
    Node *node = node_of(req, ino);
    Handle *handle = NULL;
    Err err;
    waiting_begin(d, req);
    int rc = tree_open(daemon_lock_tree(d), node, &handle, &err);
    waiting_end();
    if (rc == 0)
        fill_file_info(d, handle, fi);
    int error = daemon_refuse(d, node, NULL, rc, &err);
    bool is_suspect = rc == 0 && kernel_cache_is_suspect(&d->cache, node);
    daemon_unlock_tree(d);
    if (rc == 0 && node->kind->sizing == SIZE_AT_OPEN)
        tell_size(d, ino, &handle->text);
    if (rc < 0)
        fuse_reply_err(req, error);
    else
        reply_open(req, ino, fi, is_suspect);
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

/* Gives 1 if it has replied. */
static int read_once(fuse_req_t req, Handle *handle, char **bytes, size_t *size, uint64_t off,
                     Err *err)
{
    Tree *tree = &daemon_of(req)->editor.tree;
    Span run;
    Source *source = tree_locate(handle, *size, off, &run);
    if (source)
        source_read_ahead(source, run.off, run.len);
    if (source && reply_from_file(req, source, run))
        return 1;
    *bytes = *bytes ? *bytes : malloc(*size + 1);
    return *bytes ? tree_read(tree, handle, *bytes, size, off, err) : FAIL_MEMORY(err);
}

void op_read(fuse_req_t req, fuse_ino_t ino, size_t size, off_t off, struct fuse_file_info *fi)
{
    Daemon *d = daemon_of(req);
    Handle *handle = handle_of(fi);
    char *bytes = NULL;
    size_t got = size;
    Err err;
    int rc = -ERESTART;
    waiting_begin(d, req);
    while (rc == -ERESTART) {
        got = size;
        tree_lock(&d->editor.tree, handle_is_paged(handle) ? LOCK_SHARED : LOCK_EXCLUSIVE);
        rc = read_once(req, handle, &bytes, &got, (uint64_t)off, &err);
        tree_lock(&d->editor.tree, LOCK_NONE);
    }
    waiting_end();
    if (rc < 0) {
        daemon_lock_tree(d);
        rc = daemon_refuse(d, handle->node, NULL, rc, &err);
        daemon_unlock_tree(d);
        fuse_reply_err(req, rc);
    } else if (rc == 0) {
        fuse_reply_buf(req, bytes, got);
    }
    free(bytes);
}

void op_release(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi)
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

void op_getxattr(fuse_req_t req, fuse_ino_t ino, const char *name, size_t size)
{
    Buf value = {0};
    Err err;
    /* ls -l asks each file for a label and an ACL, until it hears that there are none anywhere. */
    if (!str_starts(str(name), "user.")) {
        fuse_reply_err(req, ENOTSUP);
        return;
    }
    pthread_rwlock_rdlock(&daemon_of(req)->tree);
    int rc = tree_getxattr(node_of(req, ino), name, &value, &err);
    daemon_unlock_tree(daemon_of(req));
    reply_sized(req, rc, &value, size);
}

void op_listxattr(fuse_req_t req, fuse_ino_t ino, size_t size)
{
    Buf names = {0};
    pthread_rwlock_rdlock(&daemon_of(req)->tree);
    tree_listxattr(node_of(req, ino), &names);
    daemon_unlock_tree(daemon_of(req));
    reply_sized(req, 0, &names, size);
}

/* Used is what the tensors take, and free is what the checkpoint's own filesystem has. */
void op_statfs(fuse_req_t req, fuse_ino_t ino)
{
    enum { BLOCK = 4096 };
    struct statvfs below = {0}, st = {.f_bsize = BLOCK, .f_frsize = BLOCK, .f_namemax = 255};
    const Store *store = &daemon_lock_tree(daemon_of(req))->store;
    if (store->writable)
        statvfs((store->input ? store->input : store->model)->main, &below);
    for (size_t i = 0; i < store->model->storages.n; i++)
        st.f_blocks += (store->model->storages.at[i]->blob->size + BLOCK - 1) / BLOCK;
    st.f_files = MOST_ITEMS;
    st.f_ffree = st.f_favail = MOST_ITEMS - MIN(store->model->items.n, (size_t)MOST_ITEMS);
    daemon_unlock_tree(daemon_of(req));
    st.f_bfree = st.f_bavail = below.f_bavail * below.f_frsize / BLOCK;
    st.f_blocks += st.f_bfree;
    fuse_reply_statfs(req, &st);
}

void op_ioctl(fuse_req_t req, fuse_ino_t ino, unsigned command, void *argument,
              struct fuse_file_info *fi, unsigned flags, const void *in, size_t in_size,
              size_t out_size)
{
    Daemon *d = daemon_of(req);
    uid_t caller = fuse_req_ctx(req)->uid;
    int code;
    if (node_of(req, ino)->kind != &control_file || command != CONTROL_IOCTL ||
        in_size != sizeof(Request))
        fuse_reply_err(req, ENOTTY);
    else if (caller != 0 && caller != geteuid())
        fuse_reply_err(req, EPERM);
    else if ((code = control_answer(d, in, handle_of(fi))) < 0)
        fuse_reply_err(req, -code);
    else
        fuse_reply_ioctl(req, code, NULL, 0);
}
