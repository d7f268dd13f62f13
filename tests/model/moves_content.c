/* Writing: whole files, through handles that stay open, through views, and through xattrs. */
#include "core/base/path.h"
#include "core/model/unpacking.h"
#include "core/num/cast.h"
#include "core/num/packed.h"
#include "fs/edit/describe.h"
#include "fs/edit/files.h"
#include "fs/edit/names.h"
#include "fs/edit/rename.h"
#include "fs/tree/content.h"
#include "fs/tree/file.h"
#include "fs/tree/folder.h"
#include "fs/tree/link.h"
#include "tests/model/moves.h"

#include <fcntl.h>

/* Each byte is small, so that the bytes are finite numbers of any dtype. */
static Str random_bytes(Step *s, size_t n)
{
    char *bytes = arena_alloc(s->arena, n + 1, 1);
    for (size_t i = 0, first = roll(s, 60); i < n; i++)
        bytes[i] = (char)((first + i * 7) % 60);
    return (Str){bytes, n};
}

static Str random_text(Step *s)
{
    static const char *const texts[] = {"7\n", "0.5\n", "true\n", "[1, 2]\n", "word\n", "12"};
    return str(texts[roll(s, COUNT(texts))]);
}

static bool holds_text(const Handle *handle)
{
    return !handle_is_paged(handle);
}

/* A line that cannot be a value is refused, and kept even so. */
static void write_at(Step *s, Handle *handle, File *file, Str bytes, size_t off, bool mapped)
{
    int rc = edit_write(s->ed, handle, bytes.at, bytes.n, off, mapped, &s->err);
    if (succeeded(s, rc, 0, holds_text(handle) || file->sort == SHARING_TENSOR) || rc == -EINVAL)
        plain_write(s->plain, file, bytes, off);
}

/* Content that is valid must be in the checkpoint once a flush has succeeded. */
static void flush(Step *s, Handle *handle)
{
    const Node *node = handle->node;
    bool wrote = handle->use == HANDLE_HAS_WRITTEN;
    s->effect = MAY_COMMIT;
    if (succeeded(s, edit_flush(s->ed, handle, &s->err), 0, true) && wrote && !s->ed->batch &&
        node->tensor && node_name(node) && content_stage(node))
        EXPECT(stage_holes(content_stage(node)),
               "a flush has succeeded, and the tensor is still pending");
}

static void close_writer(Step *s, Handle *handle)
{
    flush(s, handle);
    edit_release(s->ed, handle);
}

static File *open_path(Step *s, const char *path, bool truncate, Handle **handle)
{
    const Name *name = plain_find(s->plain, path);
    narrate(s, "open %s%s", path, truncate || !name ? ", truncating" : "");
    int rc = name ? edit_open(s->ed, bench_resolve(s->tree, path), truncate, handle, &s->err)
                  : edit_create(s->ed, folder_of(s, path), path_name(path), handle, &s->err);
    if (!succeeded(s, rc, 0, true))
        return NULL;
    File *file = name ? name->file : plain_create(s->plain, path);
    if (truncate)
        plain_truncate(s->plain, file, 0);
    return file;
}

static void set_xattr(Step *s, Node *node, File *file, bool shape, const char *text)
{
    narrate(s, "setfattr %s %s", shape ? "shape" : "dtype", text);
    int rc = edit_setxattr(s->ed, node, shape ? "user.shape" : "user.dtype", str(text), 0, &s->err);
    if (succeeded(s, rc, 0, true) && role_of(node) == AREA_PARAMS)
        *(shape ? &file->shape : &file->dtype) = text;
}

/* Writes a whole file as cp does, or cp -a. It gets as many bytes as the path or some other file
 * has. */
static void write_whole(Step *s)
{
    const Name *like = pick_file(s);
    const char *path = like && roll(s, 2) ? like->path : pick_path(s, like);
    const Name *name = plain_find(s->plain, path),
               *old = name ? name : plain_find_gone(s->plain, path, false);
    Handle *handle;
    if (!like || (name && is_folder(name->file)))
        return;
    File source = *(old && roll(s, 8) ? old : like)->file,
         *file = open_path(s, path, true, &handle);
    if (!file)
        return;
    Str bytes = !holds_text(handle) ? random_bytes(s, source.bytes.n)
                : roll(s, 3)        ? random_text(s)
                                    : source.bytes;
    narrate(s, "write %zu bytes, and close", bytes.n);
    write_at(s, handle, file, bytes, 0, false);
    if (source.shape && source.dtype && roll(s, 4)) {
        set_xattr(s, handle->node, file, false, source.dtype);
        set_xattr(s, handle->node, file, true, source.shape);
    }
    close_writer(s, handle);
}

static void open_handle(Step *s, size_t slot)
{
    const Name *name = pick_file(s);
    Handle **handle = &s->bench->handles[slot];
    File *file = name ? name->file : NULL;
    if (name && name->path[0] == 'p' && roll(s, 2)) {
        narrate(s, "open %s for reading", name->path);
        succeeded(s, tree_open(s->tree, bench_resolve(s->tree, name->path), handle, &s->err), 0,
                  false);
    } else if (name && !(file = open_path(s, name->path, roll(s, 4) == 0, handle))) {
        *handle = NULL;
    }
    if (file)
        plain_add(s->plain, arena_printf(s->arena, "#%zu", slot), file, OPEN);
}

static void write_piece(Step *s, Handle *handle, File *file)
{
    size_t size = file->bytes.n, off = roll(s, size + 1), way = roll(s, 12);
    Str bytes = holds_text(handle) ? random_text(s) : random_bytes(s, roll(s, size - off + 2));
    narrate(s, "way %zu to write %zu bytes at %zu", way, bytes.n, off);
    if (way == 0 && bytes.n && content_stage(handle->node)) {
        spill_is_full = true;
        succeeded(s, edit_write(s->ed, handle, bytes.at, bytes.n, off, false, &s->err), ENOSPC,
                  false);
        spill_is_full = false;
    } else if (way == 1 && bytes.n) {
        if (succeeded(s, edit_fallocate(s->ed, handle, FALLOC_FL_ZERO_RANGE, off, bytes.n, &s->err),
                      0, true))
            plain_write(s->plain, file, (Str){arena_alloc(s->arena, bytes.n, 1), bytes.n}, off);
    } else {
        write_at(s, handle, file, bytes, off, way == 2 && !holds_text(handle));
    }
}

static void use_handle(Step *s)
{
    size_t slot = roll(s, HANDLES), way = roll(s, 5);
    Handle *handle = s->bench->handles[slot];
    narrate(s, "with handle %zu:", slot);
    if (!handle) {
        open_handle(s, slot);
        return;
    }
    Name *name = plain_find(s->plain, arena_printf(s->arena, "#%zu", slot));
    if (way < 2 && handle->use != HANDLE_READS) {
        write_piece(s, handle, name->file);
    } else if (way == 2) {
        narrate(s, "fsync");
        succeeded(s, edit_fsync(s->ed, handle, &s->err), 0, true);
        s->effect = MAY_COMMIT;
    } else if (way > 2) {
        narrate(s, "close");
        if (handle->use == HANDLE_READS)
            tree_close(s->tree, handle);
        else
            close_writer(s, handle);
        s->bench->handles[slot] = NULL;
        name->path = NULL;
    }
}

static void truncate_path(Step *s)
{
    const Name *name = pick_file(s);
    if (!name)
        return;
    size_t size = roll(s, name->file->bytes.n + 9);
    narrate(s, "truncate %s to %zu", name->path, size);
    int rc = edit_truncate(s->ed, bench_resolve(s->tree, name->path), NULL, size, &s->err);
    if (succeeded(s, rc, 0, true))
        plain_truncate(s->plain, name->file, size);
}

static Layout layout_in(const File *file)
{
    Layout layout;
    Err err;
    shape_parse(str(file->shape), &layout, &err);
    dtype_parse(str(file->dtype), &layout.dtype, &err);
    return layout;
}

static Str all_of(Step *s, Blob *blob)
{
    Str bytes;
    EXPECT(blob_load(s->arena, blob_whole(blob), &bytes, &s->err) == 0, "%s", s->err.msg);
    return bytes;
}

static void reshape(Step *s)
{
    const Name *name = pick_tensor(s);
    if (!name)
        return;
    Layout layout = layout_in(name->file);
    narrate(s, "on %s:", name->path);
    set_xattr(s, bench_resolve(s->tree, name->path), name->file, true,
              arena_printf(s->arena, "%s%zu", roll(s, 2) ? "1," : "",
                           (size_t)shape_count(layout_shape(&layout)) + (roll(s, 8) == 0)));
}

static void cast(Step *s)
{
    const Name *name = pick_tensor(s);
    DType to = roll(s, 2) ? DT_FLOAT32 : DT_FLOAT64;
    Cast values;
    if (!name)
        return;
    narrate(s, "cast %s to %s", name->path, dtype_name(to));
    int rc = edit_setxattr(s->ed, bench_resolve(s->tree, name->path), "user.cast",
                           str(dtype_name(to)), 0, &s->err);
    if (!succeeded(s, rc, 0, true))
        return;
    Layout from = layout_in(name->file);
    Blob *unpacked = unpack(&(Unpacked){0}, blob_memory(s->arena, name->file->bytes), &from);
    cast_init(&values, unpacked, from.dtype, to, ROUND_AS_TORCH, &s->err);
    name->file->bytes = all_of(s, &values.blob);
    name->file->dtype = dtype_name(to);
}

static int write_view_file(Step *s, Node *folder, const char *name, Str text)
{
    Handle *handle;
    Node *file;
    TRY(tree_lookup(s->tree, folder, name, &file, &s->err) == 0
            ? edit_open(s->ed, file, true, &handle, &s->err)
            : edit_create(s->ed, folder, name, &handle, &s->err));
    int rc = edit_write(s->ed, handle, text.at, text.n, 0, false, &s->err);
    int flushed = edit_flush(s->ed, handle, &s->err);
    edit_release(s->ed, handle);
    return rc < 0 ? rc : flushed;
}

/* A view is written in place, removed and made again, or replaced as an editor does it. */
static void write_view(Step *s)
{
    const Name *name = pick_tensor(s);
    if (!name || strcmp(name->file->dtype, "float32") != 0)
        return;
    const char *top = roll(s, 2) ? ".npy" : ".text";
    const View *view = bench_resolve(s->tree, top)->area->view;
    const char *path = arena_printf(s->arena, "%s%s%s", top, strchr(name->path, '/'), view->suffix),
               *last = path_name(path);
    Node *folder = folder_of(s, path), *tensor = node_hold(bench_resolve(s->tree, name->path));
    Layout layout = layout_in(name->file);
    BlobSpace space;
    Str values = random_bytes(s, name->file->bytes.n),
        text = all_of(s, view->bytes(&space, blob_memory(s->arena, values), &layout));
    size_t way = roll(s, 4);
    narrate(s, "way %zu to write %s", way, path);
    if (way == 1)
        edit_unlink(s->ed, folder, last, &s->err);
    if (way == 2)
        edit_rename(s->ed, folder, last, folder, "old~", 0, &s->err);
    int rc = write_view_file(s, folder, way == 3 ? "new~" : last, text);
    if (way == 3 && rc == 0)
        rc = edit_rename(s->ed, folder, "new~", folder, last, 0, &s->err);
    /* Values that cannot be committed may be pending in the view, or in the tensor. */
    if (succeeded(s, rc, 0, true) || str_eq(bench_read(s->arena, s->tree, tensor), values))
        name->file->bytes = values;
    else
        s->bench->refused[s->bench->refusals++ % COUNT(s->bench->refused)] =
            change_digest(name->file->bytes, values);
    node_release(s->tree, tensor, 1);
    s->effect = MAY_COMMIT;
}

/* A summary is of the values that its tensor has now, whatever was kept of earlier ones. */
static void read_summary(Step *s)
{
    const Name *name = pick_tensor(s);
    Buf wanted = {.arena = s->arena};
    if (!name)
        return;
    Layout layout = layout_in(name->file);
    Node *file =
        bench_resolve(s->tree, arena_printf(s->arena, ".stats%s", strchr(name->path, '/')));
    narrate(s, "read the statistics of %s", name->path);
    EXPECT(file, "it has none");
    if (tensor_check_values(file->subject->tensor, layout.dtype, &s->err) < 0)
        return;
    file->area->view->print(blob_memory(s->arena, name->file->bytes), &layout, &wanted, &s->err);
    EXPECT(str_eq(bench_read(s->arena, s->tree, file), buf_view(&wanted)), "they are not its own");
}

const Move moves_content[] = {
    {write_whole, 14}, {use_handle, 14}, {truncate_path, 1}, {reshape, 3},
    {cast, 3},         {write_view, 5},  {read_summary, 4},  {NULL, 0},
};
