#include "fs/edit/files.h"

#include "fs/edit/commit.h"
#include "fs/edit/field.h"
#include "fs/edit/rules.h"
#include "fs/edit/staging.h"
#include "fs/tree/content.h"
#include "fs/tree/file.h"
#include "fs/tree/log.h"
#include "fs/tree/node.h"
#include "fs/tree/program.h"

#include <fcntl.h>

/* A write this short is probably all that `echo` has to say, and it ignores what close returns. */
enum { SHORT_WRITE = 4096 };

/* The kernel's cache has seen this change too, so it stays good if it was. */
static void note_write(Tree *tree, Node *node, ContentEvent event)
{
    bool cached = node->cached == node->version;
    node_changed(node);
    node->cached += cached;
    content_advance(tree, node, event);
}

static int check_reach(uint64_t off, uint64_t len, Err *err)
{
    return within(off, len, LARGEST_TENSOR)
               ? 0
               : FAIL(err, EFBIG, "a file cannot be larger than 64 TiB");
}

int edit_truncate(Editor *ed, Node *node, Handle *handle, uint64_t size, Err *err)
{
    Tree *tree = &ed->tree;
    TRY(check_writable(tree, node, err));
    if (node->folder)
        return FAIL(err, EISDIR, "it is a folder");
    TRY(check_reach(0, size, err));
    TRY(check_idle(tree, node, handle, size == 0, err));
    TRY(size ? need_stage(tree, node, err)
             : content_set_stage(tree, node, stage_new(NULL), ON_REPLACE, err));
    stage_truncate(content_stage(node), size);
    note_write(tree, node, node->writers ? ON_WRITE : ON_ADJUST);
    if (size == 0)
        node->content->truncator = handle;
    return 0;
}

/* Ends a handle's part in writing, but leaves it open. */
static void stop_writing(Editor *ed, Handle *handle)
{
    Node *node = handle->node;
    ed->writers--;
    node->writers--;
    if (node->content && node->content->truncator == handle)
        node->content->truncator = NULL;
}

int edit_open(Editor *ed, Node *node, bool truncate, Handle **out, Err *err)
{
    Tree *tree = &ed->tree;
    TRY(check_writable(tree, node, err));
    TRY(check_idle(tree, node, NULL, truncate, err));
    TRY(tree_open(tree, node, out, err));
    (*out)->use = HANDLE_MAY_WRITE;
    node->writers++;
    ed->writers++;
    int rc = truncate ? edit_truncate(ed, node, *out, 0, err) : 0;
    if (rc < 0) {
        stop_writing(ed, *out);
        tree_close(tree, *out);
    }
    return rc;
}

/* The bytes of a write that this refuses are kept, so that the status can explain them. */
static int check_short_write(const Tree *tree, const Node *node, Str bytes, uint64_t off, Err *err)
{
    Stage *stage = content_stage(node);
    const View *view = node->area->view;
    Layout layout;
    if (!str_ends(bytes, "\n") || off + bytes.n != stage->blob.size ||
        stage->blob.size > SHORT_WRITE)
        return 0;
    if (node->field || program_field(node) ||
        (field_is_typed(tree, node) && node->content->type.type)) {
        int rc = check_field(tree, node, stage, err);
        return rc != -ENODATA                                          ? rc
               : !node->field || node->field->value.type == VALUE_LIST ? 0
                                                                       : -EINVAL;
    }
    bool checked = node->subject && view->check_start && off == 0;
    return checked && node_values(node->subject, &layout)
               ? view->check_start(bytes, layout.dtype, err)
               : 0;
}

static int write_bytes(Tree *tree, Handle *handle, Str bytes, uint64_t off, ContentEvent event,
                       Err *err)
{
    Node *node = handle->node;
    TRY(check_idle(tree, node, handle, false, err));
    TRY(need_stage(tree, node, err));
    Stage *stage = content_stage(node);
    int rc = UNLOCKED(tree, stage_put(stage, bytes.at, bytes.n, off, err));
    if (rc == 0)
        rc = stage_mark(stage, (Range){off, off + bytes.n}, err);
    /* Whoever ignores an error must not have the rest of their edit committed without these bytes.
     */
    note_write(tree, node, rc < 0 ? ON_FAILED_WRITE : event);
    handle->use = HANDLE_HAS_WRITTEN;
    return rc;
}

int edit_write(Editor *ed, Handle *handle, const void *bytes, size_t len, uint64_t off, bool mapped,
               Err *err)
{
    Str text = {bytes, len};
    TRY(write_bytes(&ed->tree, handle, text, off, mapped ? ON_MAPPED_WRITE : ON_WRITE, err));
    return check_short_write(&ed->tree, handle->node, text, off, err);
}

int edit_fallocate(Editor *ed, Handle *handle, int mode, uint64_t off, uint64_t len, Err *err)
{
    static const char zeros[1 << 16];
    const int zeroing = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE;
    struct stat st;
    /* The kernel passes on no other mode, and would never ask again after EOPNOTSUPP. */
    if (mode & ~(zeroing | FALLOC_FL_KEEP_SIZE))
        return REFUSE(err, "a file's bytes cannot be shifted");
    TRY(check_reach(off, len, err));
    TRY(tree_stat(&ed->tree, handle->node, &st, err));
    uint64_t size = (uint64_t)st.st_size,
             end = mode & FALLOC_FL_KEEP_SIZE ? MIN(off + len, size) : off + len;
    if (end > size)
        TRY(edit_truncate(ed, handle->node, handle, end, err));
    for (uint64_t at = off; (mode & zeroing) && at < end; at += sizeof zeros)
        TRY(write_bytes(&ed->tree, handle, (Str){zeros, MIN(end - at, sizeof zeros)}, at, ON_WRITE,
                        err));
    return 0;
}

int edit_flush(Editor *ed, Handle *handle, Err *err)
{
    bool due = handle->use == HANDLE_HAS_WRITTEN ||
               (handle->use == HANDLE_MAY_WRITE && content_state(handle->node) == CONTENT_MAPPED);
    return due ? commit_file(ed, handle->node, err) : 0;
}

/* An fsync also tries again what an earlier flush could not commit. */
int edit_fsync(Editor *ed, Handle *handle, Err *err)
{
    if (handle->use == HANDLE_HAS_WRITTEN || content_is_unflushed(content_state(handle->node)))
        return edit_flush(ed, handle, err);
    int rc = commit_file(ed, handle->node, err);
    return rc == -EINVAL ? 0 : rc;
}

/* After its import, a view's file keeps the written bytes only for as long as it has writers. */
static void close_writer(Tree *tree, Handle *handle)
{
    Node *node = handle->node;
    if (!node->writers && content_state(node) == CONTENT_IMPORTED) {
        content_discard(tree, node);
        node->version++;
    }
    tree_close(tree, handle);
}

void edit_release(Editor *ed, Handle *handle)
{
    Node *node = handle->node;
    Err err;
    stop_writing(ed, handle);
    if (!node->writers && content_is_unflushed(content_state(node)) &&
        commit_file(ed, node, &err) < 0)
        tree_log(&ed->tree, node, "%s", err.msg);
    close_writer(&ed->tree, handle);
}

void edit_drop_writers(Editor *ed)
{
    for (Handle *handle = ed->tree.handles, *next; handle; handle = next) {
        next = handle->next;
        if (handle->use == HANDLE_READS)
            continue;
        stop_writing(ed, handle);
        if (handle->node->content)
            content_advance(&ed->tree, handle->node, ON_FLUSH);
        close_writer(&ed->tree, handle);
    }
}
