/* A name in the tree has no slash and is never "..", and nothing that is there already is followed
 * or overwritten, so nothing is written outside the folder. */
#include "core/base/file.h"
#include "core/base/path.h"
#include "fs/cmd/cmd.h"
#include "fs/tree/file.h"
#include "fs/tree/folder.h"
#include "fs/tree/xattrs.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

typedef struct {
    const char *name;
    Node *node;
} Child;

typedef struct {
    Arena *arena;
    Tree *tree;
    VEC(const char *) made; /* to be removed again, last first, if the work is not finished */
    VEC(Child) listed;
    char *chunk;
    size_t unreadable;
} Extraction;

static bool note_child(void *context, const char *name, Node *node, uint64_t next)
{
    Extraction *x = context;
    PUSH(x->arena, &x->listed, (Child){arena_str(x->arena, str(name)).at, node});
    return true;
}

static int copy_bytes(Extraction *x, Handle *handle, int fd, const char *path, Err *err)
{
    for (size_t at = 0, len = CHUNK; len == CHUNK; at += len) {
        TRY(tree_read(x->tree, handle, x->chunk, &len, at, err));
        TRY(progress_meter(len, err));
        if (write_fully(fd, x->chunk, len, at) < 0)
            return FAIL_ERRNO(err, "cannot write '%s'", path);
    }
    return 0;
}

/* Where the filesystem has xattrs, `cp -a` can then bring a raw file back with its layout. */
static void copy_layout(const Node *node, int fd)
{
    static const char *const names[] = {"user.shape", "user.dtype"};
    for (size_t i = 0; i < COUNT(names); i++) {
        Buf value = {0};
        Err ignored;
        if (tree_getxattr(node, names[i], &value, &ignored) == 0)
            fsetxattr(fd, names[i], buf_text(&value), value.n, 0);
        buf_free(&value);
    }
}

static int extract_file(Extraction *x, Node *node, const char *path, Err *err)
{
    Handle *handle;
    PUSH(x->arena, &x->made, path);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0) {
        x->made.n--;
        return FAIL_ERRNO(err, "cannot create '%s'", path);
    }
    int rc = tree_open(x->tree, node, &handle, err);
    if (rc == 0) {
        rc = copy_bytes(x, handle, fd, path, err);
        tree_close(x->tree, handle);
    }
    copy_layout(node, fd);
    if (close(fd) < 0 && rc == 0)
        rc = FAIL_ERRNO(err, "cannot write '%s'", path);
    if (rc != -EBADMSG && rc != -ENOTSUP)
        return rc;
    say("not saved: %s: %s", path, err->msg);
    x->unreadable++;
    unlink(path);
    return 0;
}

static int make_folder(Extraction *x, const char *path, bool named_by_user, Err *err)
{
    struct stat st;
    int rc = named_by_user ? stat(path, &st) : lstat(path, &st);
    if (rc == 0)
        return S_ISDIR(st.st_mode) ? 0
                                   : FAIL(err, EEXIST, "'%s' exists, and is not a folder", path);
    if (named_by_user && errno == ENOENT && *path)
        TRY(make_folder(x, path_folder(x->arena, path), true, err));
    if (mkdir(path, 0777) < 0)
        return FAIL_ERRNO(err, "cannot make the folder '%s'", path);
    PUSH(x->arena, &x->made, path);
    return 0;
}

static int extract_folder(Extraction *x, Node *folder, const char *path, Err *err)
{
    size_t first = x->listed.n;
    TRY(tree_list(x->tree, folder, 0, note_child, x, err));
    for (size_t i = first, past = x->listed.n; i < past; i++) {
        Child child = x->listed.at[i];
        const char *below = path_join(x->arena, path, child.name);
        if (child.node->folder)
            TRY(make_folder(x, below, false, err));
        TRY(child.node->folder ? extract_folder(x, child.node, below, err)
                               : extract_file(x, child.node, below, err));
    }
    return 0;
}

int cmd_extract(const Args *args, Err *err)
{
    Extraction x = {.arena = args->arena, .chunk = arena_alloc(args->arena, CHUNK, 1)};
    const char *folder = path_absolute(args->arena, args->operands[1]);
    TRY(path_check_local(folder, err));
    TRY(open_as_tree(args, true, &x.tree, err));
    Node *top;
    TRY(tree_resolve(x.tree, args->option[OPT_NPY] ? ".npy" : "params", &top, err));
    const Model *model = x.tree->store.model;
    EACH_ITEM (item, model->root)
        if (item->kind == ITEM_TENSOR)
            blob_will_read(blob_whole(item->tensor->bytes));
    progress_begin("extracting", tensor_bytes(model));
    int rc = make_folder(&x, folder, true, err);
    if (rc == 0)
        rc = extract_folder(&x, top, folder, err);
    while (rc < 0 && x.made.n)
        remove(x.made.at[--x.made.n]);
    TRY(rc);
    for (size_t i = 0; i < model->damage.n; i++)
        say("damaged: %s", model->damage.at[i]);
    for (size_t i = 0; i < model->lost.n; i++)
        say("not saved: %.*s", STR_ARG(model->lost.at[i]));
    if (model->incomplete)
        say("%s", model->incomplete);
    return model->damage.n || model->incomplete || x.unreadable ? EXIT_FINDING : 0;
}
