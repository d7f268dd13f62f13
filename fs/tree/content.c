/* What each file holds: its bytes and its size. */
#include "core/base/text.h"
#include "fs/tree/tree.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { IO_BLOCK = 1 << 17 };

static Stage *stage_of(const Node *node)
{
    return node->pending ? node->pending->stage : NULL;
}

bool node_layout(const Node *node, Layout *out)
{
    const Pending *p = node->pending;
    *out = p && p->has_shape ? p->layout
                             : layout_of(DT_NONE, node->tensor ? node->tensor->shape : (Shape){0});
    out->dtype = p && p->layout.dtype ? p->layout.dtype
                 : node->tensor       ? node->tensor->dtype
                                      : DT_NONE;
    return out->dtype && (node->tensor || (p && p->has_shape));
}

Blob *node_values(const Node *node, Layout *out)
{
    Blob *bytes = stage_of(node) ? &stage_of(node)->blob
                  : node->tensor ? node->tensor->bytes
                                 : NULL;
    uint64_t size;
    Err ignored;
    if (node->pending && bytes && node_layout(node, out) &&
        shape_bytes(layout_shape(out), out->dtype, &size, &ignored) == 0 && size == bytes->size)
        return bytes;
    if (!node->tensor)
        return NULL;
    *out = layout_of(node->tensor->dtype, node->tensor->shape);
    return node->tensor->bytes;
}

static bool is_paged(const Node *node)
{
    return node->kind == NODE_FILE && node->area != AREA_META && node->area != AREA_PROGRAM &&
           node->area != AREA_STATS;
}

bool handle_is_paged(const Handle *handle)
{
    return is_paged(handle->node);
}

Blob *node_bytes(const Node *node, ContentSpace *space)
{
    Layout layout;
    if (stage_of(node) || !node->subject)
        return stage_of(node) ? &stage_of(node)->blob : node->tensor ? node->tensor->bytes : NULL;
    Blob *values = node_values(node->subject, &layout);
    if (values && node->area == AREA_NPY)
        npy_file_init(&space->npy, values, &layout);
    else if (values)
        lines_file_init(&space->lines, values, layout.dtype);
    return !values ? NULL : node->area == AREA_NPY ? &space->npy.blob : &space->lines.blob;
}

typedef struct {
    const Model *model;
    Arena arena;
    Buf *out;
} Indexing;

static int print_index(void *context, Err *err)
{
    Indexing *index = context;
    Listing listing = model_list(&index->arena, index->model, ITEM_TENSOR);
    buf_puts(index->out, "path\tdtype\tshape\tbytes\n");
    for (size_t i = 0; i < listing.n; i++) {
        const Tensor *tensor = listing.at[i].item->tensor;
        buf_printf(index->out, "%s\t%s\t", listing.at[i].path, dtype_name(tensor->dtype));
        shape_print(index->out, tensor->shape);
        buf_printf(index->out, "\t%" PRIu64 "\n", tensor->bytes->size);
    }
    return 0;
}

static bool is_computed(const Node *node)
{
    return node->computed && node->computed->version == node->version;
}

static int keep_computed(Node *node, struct Computed computed, Err *err)
{
    if (!node->computed && !(node->computed = malloc(sizeof computed)))
        return FAIL_MEMORY(err);
    computed.version = node->version;
    *node->computed = computed;
    return 0;
}

static int print_stats(Node *node, Buf *out, Err *err)
{
    Layout layout;
    Blob *values = node->subject ? node_values(node->subject, &layout) : NULL;
    if (!values)
        return FAIL(err, ESTALE, "its tensor was removed");
    if (!is_computed(node)) {
        struct Computed computed = {0};
        TRY(stats_compute(values, layout.dtype, &computed.stats, err));
        TRY(keep_computed(node, computed, err));
    }
    stats_print(out, &node->computed->stats);
    return 0;
}

/* The content of a file that is not paged. The mount fills in the status and the control file. */
static int print_file(Tree *tree, Node *node, Buf *out, Err *err)
{
    int rc = 0;
    buf_free(out);
    if (node->field) {
        value_print(out, &node->field->value);
    } else if (node->kind == NODE_LISTING && node->source) {
        program_listing(out, node->source);
    } else if (node->kind == NODE_LOG) {
        buf_str(out, buf_view(&tree->log));
    } else if (node->area == AREA_STATS) {
        rc = print_stats(node, out, err);
    } else if (node->kind == NODE_INDEX) {
        Indexing index = {.model = tree->store.model, .out = out};
        rc = arena_guard(print_index, &index, err);
        arena_free(&index.arena);
    }
    return out->failed ? FAIL_MEMORY(err) : rc;
}

/* A statistics file has no size until its tensor is read, which stat must not do. */
static int file_size(Tree *tree, Node *node, uint64_t *size, Err *err)
{
    ContentSpace space;
    Buf text = {0};
    if (is_paged(node) || stage_of(node)) {
        const Blob *bytes = node_bytes(node, &space);
        *size = bytes ? bytes->size : 0;
        return 0;
    }
    if (node->area == AREA_STATS || is_computed(node)) {
        *size = node->area == AREA_STATS ? 0 : node->computed->size;
        return 0;
    }
    int rc = print_file(tree, node, &text, err);
    *size = text.n;
    buf_free(&text);
    return rc == 0 && *size > IO_BLOCK / 8 && node->kind != NODE_LOG
               ? keep_computed(node, (struct Computed){.size = *size}, err)
               : rc;
}

bool tree_is_writable(const Tree *tree, const Node *node)
{
    return tree->store.writable && node->area != AREA_FIXED && node->area != AREA_STATS &&
           node->kind <= NODE_FILE && (!node->field || node->field->writable);
}

int tree_stat(Tree *tree, Node *node, struct stat *st, Err *err)
{
    uint64_t size = 0;
    nlink_t names = 0;
    if (!node->folder)
        TRY(file_size(tree, node, &size, err));
    for (const Link *link = (node->subject && !node->names ? node->subject : node)->names; link;
         link = link->next_name)
        names += !link->removed && !(node->subject && link->scratch);
    /* One link says that a folder's count of subfolders is not kept. */
    *st = (struct stat){
        .st_ino = node->ino,
        .st_mode = (node->folder                 ? S_IFDIR | 0555
                    : node->kind == NODE_CONTROL ? S_IFREG | 0400
                                                 : S_IFREG | 0444) |
                   (node == tree->root || tree_is_writable(tree, node) ? 0200 : 0),
        .st_nlink = node == tree->root ? 1 : names,
        .st_size = (off_t)size,
        .st_blksize = IO_BLOCK,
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
    const Node *owner = node->subject && !stage_of(node) ? node->subject : node;
    if (node->kind > NODE_LISTING || (stage_of(owner) && !stage_of(owner)->base_len))
        return 0;
    return store_check_tensor(&tree->store, owner->tensor, err);
}

int tree_open(Tree *tree, Node *node, Handle **out, Err *err)
{
    if (node->folder)
        return FAIL(err, EISDIR, "it is a folder");
    /* A name can pass to another file between its lookup and this, and the kernel then asks again.
     */
    if (node_is_plain(node) && !node->names && !stage_of(node))
        return FAIL(err, ESTALE, "it was replaced as it was being opened");
    TRY(check_fresh(tree, node, err));
    Handle *handle = calloc(1, sizeof *handle);
    if (!handle)
        return FAIL_MEMORY(err);
    *handle = (Handle){.node = node_hold(node),
                       .text_version = node->version,
                       .same_as_cached = node->cached == node->version};
    node->handles++;
    if ((handle->next = tree->handles))
        handle->next->previous = handle;
    tree->handles = handle;
    int rc = is_paged(node) ? 0 : print_file(tree, node, &handle->text, err);
    if (rc < 0) {
        tree_close(tree, handle);
        return rc;
    }
    node->cached = node->version;
    *out = handle;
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
    ContentSpace space;
    Blob *bytes = is_paged(handle->node) ? node_bytes(handle->node, &space) : NULL;
    if (!bytes || off >= bytes->size)
        return NULL;
    len = MIN(len, bytes->size - off);
    *run = blob_resolve((Span){bytes, off, len});
    return run->len == len ? source_beneath(*run) : NULL;
}

int tree_read(Tree *tree, Handle *handle, void *to, size_t *len, uint64_t off, Err *err)
{
    Node *node = handle->node;
    ContentSpace space;
    if (is_paged(node) || stage_of(node)) {
        Blob *bytes = node_bytes(node, &space);
        if (!bytes)
            return FAIL(err, ESTALE, "its tensor was removed");
        *len = MIN(*len, bytes->size - MIN(off, bytes->size));
        return *len ? blob_read(bytes, to, *len, off, err) : 0;
    }
    /* A reader keeps the text that it opened, but a writer must see what it wrote. */
    if (node->field && handle->writable && handle->text_version != node->version)
        TRY(print_file(tree, node, &handle->text, err));
    handle->text_version = node->version;
    *len = MIN(*len, handle->text.n - MIN(off, handle->text.n));
    if (*len)
        memcpy(to, handle->text.at + off, *len);
    return 0;
}
