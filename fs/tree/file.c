#include "fs/tree/file.h"

#include "core/base/path.h"
#include "core/model/unpacking.h"
#include "fs/tree/content.h"
#include "fs/tree/node.h"

#include <stdlib.h>

/* Programs size their buffers by a file's block, and for a read that passes the kernel's cache the
 * whole buffer is paged in. */
enum { IO_BLOCK = 1 << 17, SMALL_BLOCK = 4096, LONG_TEXT = 1 << 14 };

const Memo *memo_recall(const Node *file, uint64_t version)
{
    return file->memo && file->memo->version == version ? file->memo : NULL;
}

int memo_keep(Node *file, uint64_t version, uint64_t size, Str text, Err *err)
{
    Buf copy = {0};
    if (text.n)
        buf_str(&copy, text);
    if (copy.failed || (!file->memo && !(file->memo = calloc(1, sizeof(Memo))))) {
        buf_free(&copy);
        return FAIL_MEMORY(err);
    }
    buf_free(&file->memo->text);
    *file->memo = (Memo){.version = version, .size = size, .text = copy};
    return 0;
}

static int print_file(Tree *tree, Node *file, Buf *out, Err *err)
{
    buf_free(out);
    int rc = file->kind->print(tree, file, out, err);
    return out->failed ? FAIL_MEMORY(err) : MIN(rc, 0);
}

int size_of_bytes(Tree *tree, Node *file, uint64_t *size, Err *err)
{
    BlobSpace space;
    const Blob *bytes = node_bytes(file, &space);
    *size = bytes ? bytes->size : 0;
    return 0;
}

int size_when_opened(Tree *tree, Node *file, uint64_t *size, Err *err)
{
    *size = file->memo && file->handles ? file->memo->size : 0;
    return 0;
}

int size_of_text(Tree *tree, Node *file, uint64_t version, uint64_t *size, Err *err)
{
    Buf text = {0};
    const Memo *memo = memo_recall(file, version);
    int rc = memo ? 0 : print_file(tree, file, &text, err);
    *size = memo ? memo->size : text.n;
    buf_free(&text);
    bool worth_keeping = *size > LONG_TEXT || file->kind->sizing == SIZE_ON_DEMAND;
    return rc == 0 && !memo && worth_keeping ? memo_keep(file, version, *size, str(""), err) : rc;
}

/* A value that cannot be changed can still be removed and made again, as tar does. */
bool tree_is_writable(const Tree *tree, const Node *node)
{
    const Tensor *tensor = node_named(node)->tensor;
    bool fixed = tensor_why_read_only(tensor) || (node->field && !node->field->writable);
    return tree->store.writable && (node->kind->mode & S_IWUSR) && (!fixed || node->content);
}

static nlink_t count_names(const Node *node)
{
    nlink_t count = 0;
    const Node *named = node->names ? node : node_named(node);
    for (const Link *link = named->names; link; link = link->next_name)
        count += named == node ? name_is_live(link->state) : name_is_real(link->state);
    return count;
}

int tree_stat(Tree *tree, Node *node, struct stat *st, Err *err)
{
    uint64_t size = 0;
    if (!node->folder)
        TRY((content_stage(node) ? size_of_bytes : node->kind->size)(tree, node, &size, err));
    /* One link says that a folder's count of subfolders is not kept. */
    *st = (struct stat){
        .st_ino = node->ino,
        .st_mode = (node->kind->mode & ~S_IWUSR) |
                   (node == tree->root || tree_is_writable(tree, node) ? S_IWUSR : 0),
        .st_nlink = node == tree->root ? 1 : count_names(node),
        .st_size = (off_t)size,
        .st_blksize = node->field && size <= LONG_TEXT ? SMALL_BLOCK : IO_BLOCK,
        .st_blocks = (blkcnt_t)((size + 511) / 512),
        .st_atim = node->mtime,
        .st_mtim = node->mtime,
        .st_ctim = node->mtime,
    };
    return 0;
}

/* Bytes that are all pending can still be read when the checkpoint is stale, and so rescued. */
static int check_fresh(const Tree *tree, const Node *node, Err *err)
{
    const Node *holder = content_stage(node) ? node : node_named(node);
    if (node->kind->about_mount || (content_stage(holder) && !content_stage(holder)->base_len))
        return 0;
    return store_check_tensor(&tree->store, holder->tensor, err);
}

int tree_open(Tree *tree, Node *node, Handle **out, Err *err)
{
    if (node->folder)
        return FAIL(err, EISDIR, "it is a folder");
    /* A name can pass to another file between its lookup and this, and the kernel then asks again.
     */
    if (node_is_plain(node) && !node->names && !content_stage(node))
        return FAIL(err, ESTALE, "it was replaced as it was being opened");
    TRY(check_fresh(tree, node, err));
    Layout layout;
    if (node->subject && !content_stage(node) && node_values(node->subject, &layout))
        TRY(tensor_check_values(node->subject->tensor, layout.dtype, err));
    Buf text = {0};
    int rc = node->kind->print ? print_file(tree, node, &text, err) : 0;
    Handle *handle = rc == 0 ? malloc(sizeof *handle) : NULL;
    if (!handle) {
        buf_free(&text);
        return rc < 0 ? rc : FAIL_MEMORY(err);
    }
    *handle = (Handle){.node = node_hold(node),
                       .text = text,
                       .text_version = node->version,
                       .same_as_cached = node->cached == node->version,
                       .next = tree->handles};
    if (handle->next)
        handle->next->previous = handle;
    node->handles++;
    node->cached = node->version;
    *out = tree->handles = handle;
    return 0;
}

void tree_close(Tree *tree, Handle *handle)
{
    *(handle->previous ? &handle->previous->next : &tree->handles) = handle->next;
    if (handle->next)
        handle->next->previous = handle->previous;
    handle->node->handles--;
    node_release(tree, handle->node, 1);
    buf_free(&handle->text);
    free(handle);
}

Source *tree_locate(const Handle *handle, size_t len, uint64_t off, Span *run)
{
    BlobSpace space;
    Blob *bytes = handle_is_paged(handle) ? node_bytes(handle->node, &space) : NULL;
    if (!bytes || off >= bytes->size)
        return NULL;
    len = MIN(len, bytes->size - off);
    *run = blob_resolve((Span){bytes, off, len});
    return run->len == len ? source_beneath(*run) : NULL;
}

int tree_read_blob(Tree *tree, Blob *bytes, void *to, size_t len, uint64_t off, Err *err)
{
    bool lets_go = !tree->store.writable && path_is_address(tree->store.model->main);
    if (lets_go)
        tree_lock(tree, LOCK_NONE);
    int rc = blob_read(bytes, to, len, off, err);
    if (lets_go)
        tree_lock(tree, LOCK_SHARED);
    return rc;
}

int tree_read(Tree *tree, Handle *handle, void *to, size_t *len, uint64_t off, Err *err)
{
    Node *node = handle->node;
    BlobSpace space;
    if (handle_is_paged(handle) || content_stage(node)) {
        Blob *bytes = node_bytes(node, &space);
        if (!bytes)
            return FAIL(err, ESTALE, "its tensor was removed, or a commit has outdated it");
        *len = MIN(*len, bytes->size - MIN(off, bytes->size));
        return *len ? tree_read_blob(tree, bytes, to, *len, off, err) : 0;
    }
    /* A reader keeps the text that it opened, but a writer must see what it wrote. */
    if (node->field && handle->use != HANDLE_READS && handle->text_version != node->version)
        TRY(print_file(tree, node, &handle->text, err));
    handle->text_version = node->version;
    *len = MIN(*len, handle->text.n - MIN(off, handle->text.n));
    if (*len)
        memcpy(to, handle->text.at + off, *len);
    return 0;
}
