#include "fs/mount/request.h"

#include "fs/edit/files.h"
#include "fs/tree/file.h"
#include "fs/tree/node.h"

/* What may change is never cached, so that no change needs the kernel to be told of it. */
static const double FOREVER = 86400;
/* The largest read whose reply fits the pipe that an ordinary user may have. */
enum { DIRECT_BLOCK = 1 << 19 };

static double attr_timeout(const Daemon *d, const Node *node)
{
    bool changes =
        node->kind->sizing >= SIZE_UNSTEADY || (d->editor.tree.store.writable && !node->folder);
    return changes ? 0 : FOREVER;
}

static double entry_timeout(const Daemon *d, const Node *node)
{
    const Link *name = node->names;
    bool lasts = name && (role_of(name->folder) == AREA_FIXED || node->kind->name_lasts);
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
    *entry = (struct fuse_entry_param){.ino = (uintptr_t)node_hold(node),
                                       .generation = node->generation,
                                       .attr_timeout = attr_timeout(d, node),
                                       .entry_timeout = entry_timeout(d, node)};
    int rc = describe(d, node, &entry->attr, err);
    /* A node that has lost its name meanwhile is freed with the tree. */
    node->refs -= rc < 0 && node->refs > 1;
    return rc;
}

void fill_file_info(const Daemon *d, Handle *handle, struct fuse_file_info *fi)
{
    fi->fh = (uintptr_t)handle;
    fi->direct_io = !handle_is_paged(handle) || d->options.direct_io;
    fi->keep_cache = handle->same_as_cached && !fi->direct_io;
    fi->noflush = handle->use == HANDLE_READS;
}

void reply_attributes(fuse_req_t req, Node *node)
{
    Daemon *d = daemon_of(req);
    struct stat st;
    Err err;
    daemon_lock_tree(d);
    int rc = describe(d, node, &st, &err);
    double timeout = attr_timeout(d, node);
    daemon_unlock_tree(d);
    if (rc < 0)
        fuse_reply_err(req, -rc);
    else
        fuse_reply_attr(req, &st, timeout);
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
