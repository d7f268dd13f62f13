#include "fs/tree/reports.h"

#include "fs/tree/content.h"
#include "fs/tree/file.h"
#include "fs/tree/folder.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    const char *path;
    const Node *node;
} Row;

typedef struct {
    const Tree *tree;
    Arena arena;
    VEC(Row) rows;
    Buf *out;
} Index;

static void add_rows(Index *index, const Node *folder, Buf *path)
{
    size_t length = path->n;
    const Folder *f = folder->folder;
    for (size_t i = 0; i < f->n; i++) {
        const Link *link = f->entries[i].link;
        if (!link || !name_is_real(link->state))
            continue;
        buf_puts(path, link->name);
        if (link->node->folder) {
            buf_byte(path, '/');
            add_rows(index, link->node, path);
        } else {
            PUSH(&index->arena, &index->rows,
                 (Row){arena_str(&index->arena, buf_view(path)).at, link->node});
        }
        buf_cut(path, length);
    }
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const Row *)a)->path, ((const Row *)b)->path);
}

static int print_rows(void *context, Err *err)
{
    Index *index = context;
    add_rows(index, index->tree->top[AREA_PARAMS], &(Buf){.arena = &index->arena});
    if (index->rows.n)
        qsort(index->rows.at, index->rows.n, sizeof(Row), by_path);
    buf_puts(index->out, "path\tdtype\tshape\tbytes\n");
    for (size_t i = 0; i < index->rows.n; i++) {
        Layout layout;
        const Blob *values = node_values(index->rows.at[i].node, &layout);
        if (!values)
            continue;
        buf_printf(index->out, "%s\t%s\t", index->rows.at[i].path, dtype_name(layout.dtype));
        shape_print(index->out, layout_shape(&layout));
        buf_printf(index->out, "\t%" PRIu64 "\n", values->size);
    }
    return 0;
}

static int print_index(Tree *tree, Node *file, Buf *out, Err *err)
{
    Index index = {.tree = tree, .out = out};
    int rc = arena_guard(print_rows, &index, err);
    arena_free(&index.arena);
    return rc;
}

static int print_listing(Tree *tree, Node *file, Buf *out, Err *err)
{
    const Program *program = file->part;
    if (program && program->fields.n && tree->changes && tree->owner)
        return tree->owner->print_listing(tree, file, out, err);
    if (program)
        program_listing(out, program);
    return 0;
}

static int size_by_revision(Tree *tree, Node *file, uint64_t *size, Err *err)
{
    return size_of_text(tree, file, tree->revision, size, err);
}

static int print_status(Tree *tree, Node *file, Buf *out, Err *err)
{
    if (tree->owner)
        TRY(tree->owner->print_status(tree, out, err));
    return memo_keep(file, 0, out->n, str(""), err);
}

static int print_log(Tree *tree, Node *file, Buf *out, Err *err)
{
    buf_str(out, buf_view(&tree->log));
    return 0;
}

static int log_size(Tree *tree, Node *file, uint64_t *size, Err *err)
{
    *size = tree->log.n;
    return 0;
}

/* The mount puts each answer to a command in the handle that asked. */
static int print_nothing(Tree *tree, Node *file, Buf *out, Err *err)
{
    return 0;
}

const NodeKind index_file = {.size = size_by_revision,
                             .print = print_index,
                             .mode = S_IFREG | 0444,
                             .sizing = SIZE_ON_DEMAND};
const NodeKind listing_file = {.size = size_by_revision,
                               .print = print_listing,
                               .mode = S_IFREG | 0444,
                               .sizing = SIZE_ON_DEMAND};
const NodeKind status_file = {.size = size_when_opened,
                              .print = print_status,
                              .mode = S_IFREG | 0444,
                              .sizing = SIZE_AT_OPEN,
                              .about_mount = true};
const NodeKind log_file = {.size = log_size,
                           .print = print_log,
                           .mode = S_IFREG | 0444,
                           .sizing = SIZE_UNSTEADY,
                           .about_mount = true};
const NodeKind control_file = {
    .size = size_of_bytes, .print = print_nothing, .mode = S_IFREG | 0400, .about_mount = true};

static const NodeKind fixed_folder = {
    .lookup = folder_lookup, .list = folder_list, .mode = S_IFDIR | 0555};
const Area area_fixed = {"", AREA_FIXED, &fixed_folder, NULL, NULL};
