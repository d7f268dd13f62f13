/* A file's content: opening, writing, truncating and flushing. */
#include "core/model/view.h"
#include "fs/edit/internal.h"

#include <stdlib.h>

/* A write this short is probably all that `echo` has to say, and it ignores what close returns. */
enum { SHORT_WRITE = 4096 };

int edit_open_store(Editor *ed, const char *path, const StoreOptions *options, Err *err)
{
    TRY(store_open(&ed->tree.store, path, options, err));
    return tree_build(&ed->tree, err);
}

void edit_close_store(Editor *ed)
{
    tree_free(&ed->tree);
    free(ed->failure);
    free(ed->restored);
}

void set_refusal(Pending *p, const char *why)
{
    free(p->refusal);
    p->refusal = why ? strdup(why) : NULL;
}

bool has_scratch_name(const Node *node)
{
    const Link *name = node->names;
    while (name && !name->scratch)
        name = name->next_name;
    return name;
}

int check_writable(const Editor *ed, const Node *node, Err *err)
{
    if (!ed->tree.store.writable)
        return FAIL(err, EROFS, "the mount is read-only");
    return tree_is_writable(&ed->tree, node) ? 0 : FAIL(err, EACCES, "it cannot be changed");
}

int replace_stage(Editor *ed, Node *node, Stage *stage, Err *err)
{
    if (!stage || !node_pend(&ed->tree, node)) {
        stage_free(stage);
        return FAIL_MEMORY(err);
    }
    stage_free(node->pending->stage);
    node->pending->stage = stage;
    node->pending->torn = false;
    set_refusal(node->pending, NULL);
    return 0;
}

int need_stage(Editor *ed, Node *node, Stage **out, Err *err)
{
    if (node->pending && (*out = node->pending->stage))
        return 0;
    ContentSpace space;
    Buf text = {0};
    Blob *view = node->subject ? node_bytes(node, &space) : NULL;
    Stage *stage = *out = stage_new(node->tensor ? node->tensor->bytes : NULL);
    if (node->field)
        value_print(&text, &node->field->value);
    int rc = !stage || text.failed ? FAIL_MEMORY(err)
             : view                ? stage_copy(stage, blob_whole(view), 0, err)
                                   : stage_write(stage, text.at, text.n, 0, err);
    buf_free(&text);
    if (rc < 0)
        stage_free(stage);
    return rc < 0 ? rc : replace_stage(ed, node, stage, err);
}

int snapshot(Editor *ed, Node *node, Err *err)
{
    Stage *stage;
    Layout layout;
    TRY(need_stage(ed, node, &stage, err));
    TRY(stage_detach(stage, err));
    if (node_layout(node, &layout)) {
        node->pending->layout = layout;
        node->pending->has_shape = true;
    }
    node->pending->backup |= node->tensor || node->subject;
    return 0;
}

int check_idle(const Editor *ed, const Node *node, const Handle *handle, bool truncating, Err *err)
{
    if (truncating && node->pending && node->pending->truncator &&
        node->pending->truncator != handle)
        return FAIL(err, EBUSY, "another program is replacing it");
    if (!node->tensor || !node->tensor->storage->shared || node->pending)
        return 0;
    for (const Pending *p = ed->tree.pending; p; p = p->next)
        if (p->node->tensor && node_name(p->node) && view_overlaps(p->node->tensor, node->tensor) &&
            !p->cast)
            return FAIL(err, EBUSY, "it shares its storage with '%s', which is pending",
                        node_name(p->node)->name);
    return 0;
}

int succeed(Editor *ed, Node *old, Node *heir, Err *err)
{
    Tree *tree = &ed->tree;
    Pending *p = node_pend(tree, heir);
    if (!p)
        return FAIL_MEMORY(err);
    if (old->handles || has_scratch_name(old))
        TRY(snapshot(ed, old, err));
    const Pending *was = old->pending;
    if (was && !p->has_shape && was->has_shape) {
        DType own = p->layout.dtype;
        p->layout = was->layout;
        p->layout.dtype = own;
        p->has_shape = true;
    }
    if (was && !p->layout.dtype) {
        p->layout.dtype = was->layout.dtype;
        p->cast = was->cast;
    }
    p->backup = false;
    set_refusal(p, NULL);
    heir->tensor = old->tensor;
    heir->field = old->field;
    heir->epoch = old->epoch;
    old->tensor = NULL;
    old->field = NULL;
    if (heir->tensor)
        tree->bearer[heir->tensor->index] = heir;
    for (size_t i = 0; i < VIEW_COUNT; i++) {
        Node *view = old->views[i];
        old->views[i] = heir->views[i];
        heir->views[i] = view;
        if (old->views[i])
            old->views[i]->subject = old;
        if (view) {
            view->subject = heir;
            node_changed(view);
        }
    }
    node_hold(old);
    for (Link *link = old->names, *next; link; link = next) {
        next = link->next_name;
        if (!link->scratch)
            link_point(tree, link, heir);
    }
    if (!old->handles && !old->names)
        node_settle(tree, old);
    node_release(tree, old, 1);
    return 0;
}

/* The kernel's cache has seen this change too, so it stays good if it was. */
static void note_write(Editor *ed, Node *node)
{
    bool cached = node->cached == node->version;
    node_changed(node);
    node->cached += cached;
    node->pending->unflushed = true;
    node->pending->absorbed = node->pending->saved = false;
    set_refusal(node->pending, NULL);
    note_change(ed);
}

int edit_truncate(Editor *ed, Node *node, Handle *handle, uint64_t size, Err *err)
{
    Stage *stage;
    TRY(check_writable(ed, node, err));
    if (node->folder || size > LARGEST_TENSOR)
        return node->folder ? FAIL(err, EISDIR, "it is a folder")
                            : FAIL(err, EFBIG, "a file cannot be larger than 64 TiB");
    TRY(check_idle(ed, node, handle, size == 0, err));
    if (size == 0)
        TRY(replace_stage(ed, node, stage_new(NULL), err));
    TRY(need_stage(ed, node, &stage, err));
    stage_truncate(stage, size);
    note_write(ed, node);
    if (size == 0)
        node->pending->truncator = handle;
    return 0;
}

int edit_open(Editor *ed, Node *node, bool truncate, Handle **out, Err *err)
{
    TRY(check_writable(ed, node, err));
    TRY(check_idle(ed, node, NULL, truncate, err));
    TRY(tree_open(&ed->tree, node, out, err));
    int rc = truncate ? edit_truncate(ed, node, *out, 0, err) : 0;
    if (rc < 0) {
        tree_close(&ed->tree, *out);
        return rc;
    }
    (*out)->writable = true;
    node->writers++;
    ed->writers++;
    return 0;
}

/* The bytes are kept even so, for the status to explain. */
static int check_lines(const Node *node, Str bytes, uint64_t off, Err *err)
{
    Stage *stage = node->pending->stage;
    Layout layout;
    if (!str_ends(bytes, "\n") || off + bytes.n != stage->blob.size ||
        stage->blob.size > SHORT_WRITE)
        return 0;
    if (node->field) {
        int rc = check_field(node->field, stage, err);
        return rc == -ENODATA && node->field->value.type == VALUE_LIST ? 0
               : rc == -ENODATA                                        ? -EINVAL
                                                                       : rc;
    }
    bool text =
        node->area == AREA_TEXT && off == 0 && node->subject && node_values(node->subject, &layout);
    return text ? lines_check(bytes, layout.dtype, err) : 0;
}

int edit_write(Editor *ed, Handle *handle, const void *bytes, size_t len, uint64_t off, bool mapped,
               Err *err)
{
    Node *node = handle->node;
    Stage *stage;
    TRY(check_idle(ed, node, handle, false, err));
    TRY(need_stage(ed, node, &stage, err));
    int rc = stage_write(stage, bytes, len, off, err);
    note_write(ed, node);
    handle->wrote = true;
    node->pending->mapped |= mapped;
    /* Whoever ignores this error must not have the rest of their edit committed without these
     * bytes. */
    node->pending->torn |= rc < 0;
    return rc < 0 ? rc : check_lines(node, (Str){bytes, len}, off, err);
}

int edit_flush(Editor *ed, Handle *handle, Err *err)
{
    const Pending *p = handle->node->pending;
    return handle->wrote || (handle->writable && p && p->mapped)
               ? settle_file(ed, handle->node, err)
               : 0;
}

/* It also tries again what an earlier flush could not commit. */
int edit_fsync(Editor *ed, Handle *handle, Err *err)
{
    const Pending *p = handle->node->pending;
    if (!p || handle->wrote || p->mapped || p->unflushed)
        return edit_flush(ed, handle, err);
    int rc = settle_file(ed, handle->node, err);
    return rc == -EINVAL ? 0 : rc;
}

void edit_release(Editor *ed, Handle *handle)
{
    Node *node = handle->node;
    Err err;
    ed->writers--;
    ed->changes++;
    node->writers--;
    if (node->pending && node->pending->truncator == handle)
        node->pending->truncator = NULL;
    if (node->pending && node->pending->unflushed && !node->writers &&
        settle_file(ed, node, &err) < 0)
        tree_log(&ed->tree, node, "%s", err.msg);
    if (node->pending && node->pending->absorbed && !node->writers) {
        node_settle(&ed->tree, node);
        node->version++;
    }
    tree_close(&ed->tree, handle);
}
