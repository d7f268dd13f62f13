#include "fs/mount/request.h"

#include "fs/edit/files.h"
#include "fs/tree/file.h"
#include "fs/tree/node.h"

/* The largest read whose reply fits the pipe that an ordinary user may have. */
enum { DIRECT_BLOCK = 1 << 19 };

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
    *entry = (struct fuse_entry_param){.ino = (uintptr_t)node_hold(node),
                                       .generation = node->generation};
    int rc = describe(d, node, &entry->attr, err);
    /* A node that has lost its name meanwhile is freed with the tree. */
    node->refs -= rc < 0 && node->refs > 1;
    return rc;
}

/* Describing a node may let go of the lock, and so let an edit end. */
static double attribute_timeout(Daemon *d, Node *node, uint64_t revision)
{
    const Tree *tree = &d->editor.tree;
    return tree->revision == revision ? kernel_cache_attributes(&d->cache, tree, node) : 0;
}

int fill_lasting_entry(Daemon *d, Node *node, struct fuse_entry_param *entry, Err *err)
{
    uint64_t revision = d->editor.tree.revision;
    TRY(fill_entry(d, node, entry, err));
    entry->entry_timeout = kernel_cache_name(&d->cache, node);
    entry->attr_timeout = attribute_timeout(d, node, revision);
    return 0;
}

void fill_file_info(const Daemon *d, Handle *handle, struct fuse_file_info *fi)
{
    fi->fh = (uintptr_t)handle;
    fi->direct_io = !handle_is_paged(handle) || d->options.direct_io;
    fi->keep_cache = handle->same_as_cached && !fi->direct_io;
    fi->noflush = handle->use == HANDLE_READS;
}

void reply_attributes(fuse_req_t req, Node *node, bool lasting)
{
    Daemon *d = daemon_of(req);
    struct stat st;
    Err err;
    uint64_t revision = daemon_lock_tree(d)->revision;
    int rc = describe(d, node, &st, &err);
    double timeout = lasting ? attribute_timeout(d, node, revision) : 0;
    daemon_unlock_tree(d);
    if (rc < 0)
        fuse_reply_err(req, -rc);
    else
        fuse_reply_attr(req, &st, timeout);
}

void reply_open(fuse_req_t req, fuse_ino_t ino, const struct fuse_file_info *fi, bool is_suspect)
{
    Daemon *d = daemon_of(req);
    if (is_suspect)
        kernel_cache_drop_attributes(&d->cache, ino);
    if (fuse_reply_open(req, fi) < 0)
        close_handle(d, handle_of(fi));
}

/* Freeing a node may free its content, which a commit in progress is looking at. */
void release_node(Daemon *d, Node *node, uint64_t refs)
{
    Tree *tree = daemon_lock_tree(d);
    bool last = node->refs == refs;
    if (!last)
        node_release(tree, node, refs);
    daemon_unlock_tree(d);
    if (!last)
        return;
    daemon_begin_edit(d);
    node_release(tree, node, refs);
    daemon_end_edit(d);
}

void close_handle(Daemon *d, Handle *handle)
{
    Node *node = handle->node;
    Tree *tree = daemon_lock_tree(d);
    if (handle->use != HANDLE_READS) {
        daemon_unlock_tree(d);
        daemon_begin_edit(d);
        edit_release(&d->editor, handle);
        daemon_end_edit(d);
        return;
    }
    node_hold(node);
    tree_close(tree, handle);
    daemon_unlock_tree(d);
    release_node(d, node, 1);
}
