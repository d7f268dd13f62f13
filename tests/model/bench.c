#include "tests/model/bench.h"

#include "core/base/path.h"
#include "fs/edit/status.h"
#include "fs/tree/change.h"
#include "fs/tree/content.h"
#include "fs/tree/file.h"
#include "fs/tree/folder.h"
#include "fs/tree/link.h"
#include "fs/tree/xattrs.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

bool disk_is_full, spill_is_full;
static Lock held;

void finding(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
    _exit(1);
}

static void set_lock(Tree *tree, Lock lock)
{
    EXPECT((held == LOCK_NONE) != (lock == LOCK_NONE), "the lock is taken or let go of twice");
    held = lock;
}

/* This pread() and pwrite() take the place of the C library's. A read of one byte is allowed, as
 * that is how a file's times are refreshed. */
ssize_t pread(int fd, void *to, size_t len, off_t off)
{
    struct stat st;
    EXPECT(held != LOCK_EXCLUSIVE || len <= 1 || (fstat(fd, &st) == 0 && st.st_nlink == 0),
           "the checkpoint is read under the exclusive lock");
    return syscall(SYS_pread64, fd, to, len, off);
}

ssize_t pwrite(int fd, const void *from, size_t len, off_t off)
{
    EXPECT(held != LOCK_EXCLUSIVE, "a disk is written under the exclusive lock");
    errno = ENOSPC;
    return spill_is_full ? -1 : syscall(SYS_pwrite64, fd, from, len, off);
}

static int open_unless_full(const char *path, int flags, mode_t mode)
{
    errno = ENOSPC;
    return disk_is_full && (flags & O_CREAT) ? -1 : open(path, flags, mode);
}

static int sync_nothing(int fd)
{
    return 0;
}

static int print_status(Tree *tree, Buf *out, Err *err)
{
    return edit_status((Editor *)tree, out, err);
}

static int print_listing(Tree *tree, const Node *listing, Buf *out, Err *err)
{
    return edit_listing((Editor *)tree, listing, out, err);
}

void bench_mount(Bench *bench)
{
    static const TreeOwner owner = {set_lock, print_status, print_listing};
    static Io io;
    Err err;
    io = io_system;
    io.open = open_unless_full;
    io.fsync = sync_nothing;
    bench->editor = (Editor){.batch = bench->batch, .tree.owner = &owner};
    StoreOptions options = {.replacing = bench->atomic ? REPLACE_ALWAYS : REPLACE_IF_IN_USE,
                            .nest = bench->nest,
                            .io = &io,
                            .all_large = bench->large};
    EXPECT(editor_open(&bench->editor, bench->checkpoint, &options, &err) == 0, "%s", err.msg);
    held = LOCK_EXCLUSIVE;
}

void bench_unmount(Bench *bench)
{
    held = LOCK_NONE;
    editor_close(&bench->editor);
    memset((void *)bench->handles, 0, sizeof bench->handles);
    bench->op = NULL;
}

Node *bench_resolve(Tree *tree, const char *path)
{
    Node *node;
    Err err;
    return tree_resolve(tree, path, &node, &err) == 0 ? node : NULL;
}

static Str read_handle(Arena *arena, Tree *tree, Handle *handle)
{
    struct stat st;
    Err err;
    EXPECT(tree_stat(tree, handle->node, &st, &err) == 0, "stat: %s", err.msg);
    size_t len = (size_t)st.st_size + 1;
    char *bytes = arena_alloc(arena, len + 1, 1);
    tree_lock(tree, LOCK_NONE);
    tree_lock(tree, LOCK_SHARED);
    EXPECT(tree_read(tree, handle, bytes, &len, 0, &err) == 0, "read: %s", err.msg);
    tree_lock(tree, LOCK_NONE);
    tree_lock(tree, LOCK_EXCLUSIVE);
    EXPECT(len == (size_t)st.st_size, "a file of %zu bytes reads as %zu", (size_t)st.st_size, len);
    return (Str){bytes, len};
}

Str bench_read(Arena *arena, Tree *tree, Node *file)
{
    Handle *handle;
    Err err;
    EXPECT(tree_open(tree, file, &handle, &err) == 0, "open: %s", err.msg);
    Str bytes = read_handle(arena, tree, handle);
    tree_close(tree, handle);
    return bytes;
}

typedef struct {
    Tree *tree;
    Plain plain;
    Map file_of;
    const char *path; /* of the folder that is being listed */
    Node *folder;
} Look;

static const char *xattr_of(Arena *arena, const Node *node, const char *name)
{
    Buf value = {.arena = arena};
    Err err;
    return tree_getxattr(node, name, &value, &err) == 0 ? buf_text(&value) : NULL;
}

static File *file_of(Look *look, const Node *node)
{
    Arena *arena = look->plain.arena;
    File *file = map_get_by_address(&look->file_of, node);
    if (file)
        return file;
    const Item *item = node->folder ? folder_item(node) : NULL;
    file = NEW(arena, File);
    map_put_by_address(arena, &look->file_of, node, file);
    *file =
        (File){.node = node,
               .shape = xattr_of(arena, node, "user.shape"),
               .dtype = role_of(node) == AREA_META ? NULL : xattr_of(arena, node, "user.dtype")};
    file->sort = node->folder   ? (item && (item->flags & ITEM_LIST) ? LIST : FOLDER)
                 : node->tensor ? (node->tensor->storage->shared ? SHARING_TENSOR : TENSOR)
                 : node->field  ? VALUE
                                : PLAIN_FILE;
    file->derived = node->field && node->field->incidental && !node->field->writable;
    if (item && link_principal(look->tree, node->names) != node->names)
        file->tensors = file_of(look, link_principal(look->tree, node->names)->node);
    return file;
}

static bool visit(void *context, const char *name, Node *node, uint64_t next)
{
    Look *look = context;
    Arena *arena = look->plain.arena;
    const char *above = look->path, *path = *above ? path_join(arena, above, name) : name;
    Node *folder = look->folder;
    const Link *link = folder_find(folder, name);
    File *file = file_of(look, node);
    Err err;
    plain_add(&look->plain, path, file, link->origin ? STORED : UNSTORED)->scratch =
        link->state == NAME_SCRATCH;
    if (!node->folder && !file->bytes.at)
        file->bytes = bench_read(arena, look->tree, node);
    look->path = path;
    look->folder = node;
    EXPECT(!node->folder || tree_list(look->tree, node, 0, visit, look, &err) == 0, "%s", err.msg);
    look->path = above;
    look->folder = folder;
    return true;
}

/* Of names that are gone, only those matter that a path can still lead to. */
static void add_gone(Look *look, const Link *link)
{
    Buf path = {.arena = look->plain.arena};
    for (const Link *part = link; part; part = part->folder->names)
        if (!name_is_live(part->state) &&
            (strchr(part->name, '/') ||
             folder_find_gone(part->folder, part->name, part->node->folder) != part ||
             (part != link && folder_find(part->folder, part->name))))
            return;
    link_path(&path, link);
    plain_add(&look->plain, path.at, file_of(look, link->node),
              link->state == NAME_REMOVED   ? REMOVED
              : link->state == NAME_VACATED ? VACATED
                                            : PARKED);
}

Plain bench_look(Arena *arena, Tree *tree, Handle *const *handles)
{
    Look look = {.tree = tree, .plain.arena = arena, .path = "", .folder = tree->root};
    visit(&look, "params", tree->top[AREA_PARAMS], 0);
    visit(&look, "meta", tree->top[AREA_META], 0);
    EACH_CHANGE (change, tree)
        if (change_link(change) && change_link(change)->origin &&
            name_is_gone(change_link(change)->state))
            add_gone(&look, change_link(change));
    for (size_t i = 0; handles && i < HANDLES; i++) {
        if (!handles[i])
            continue;
        File *file = file_of(&look, handles[i]->node);
        plain_add(&look.plain, arena_printf(arena, "#%zu", i), file, OPEN);
        file->bytes = read_handle(arena, tree, handles[i]);
    }
    /* What is made again under a name may be as large as the file that was removed. */
    EACH_NAME (name, &look.plain)
        if (!name->file->bytes.at && !is_folder(name->file))
            name->file->bytes = bench_read(arena, tree, (Node *)name->file->node);
    return look.plain;
}

bool bench_can_reload(const Bench *bench)
{
    const Model *model = bench->editor.tree.store.model;
    return model->parts.at[0]->source || model->sources.n > 1;
}

int bench_pending(Bench *bench)
{
    Buf status = {0};
    Err err;
    int count = edit_status(&bench->editor, &status, &err);
    EXPECT(count >= 0, "status: %s", err.msg);
    buf_free(&status);
    return count;
}
