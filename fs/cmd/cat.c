#include "core/base/nearest.h"
#include "core/base/text.h"
#include "fs/cmd/cmd.h"
#include "fs/tree/file.h"
#include "fs/tree/folder.h"

static bool offer(void *nearest, const char *name, Node *node, uint64_t next)
{
    nearest_offer(nearest, str(name));
    return true;
}

/* The names in the last folder that the path leads to, or else the same path in params/. */
static const char *hint_for(Arena *arena, Tree *tree, const char *path)
{
    Nearest nearest = {.arena = arena};
    Node *folder = tree->root;
    Err ignored;
    if (tree_resolve(tree, arena_printf(arena, "params/%s", path), &(Node *){0}, &ignored) == 0)
        return arena_printf(arena, "; did you mean 'params/%s'?", path);
    for (Str rest = str(path); (nearest.typed = text_token(&rest, "/")).n;)
        if (tree_lookup(tree, folder, arena_str(arena, nearest.typed).at, &folder, &ignored) < 0)
            break;
    tree_list(tree, folder, 0, offer, &nearest, &ignored);
    return nearest_hint(&nearest);
}

int cmd_cat(const Args *args, Err *err)
{
    Tree *tree;
    Node *node;
    Handle *handle;
    const char *path = args->operands[1];
    char *chunk = arena_alloc(args->arena, CHUNK, 1);
    TRY(open_as_tree(args, false, &tree, err));
    int rc = tree_resolve(tree, path, &node, err);
    if (rc < 0)
        return rc == -ENOENT ? FAIL(err, ENOENT, "'%s': no such file%s", path,
                                    hint_for(args->arena, tree, path))
                             : rc;
    if ((rc = tree_open(tree, node, &handle, err)) < 0)
        return FAIL_WITHIN(err, rc, "'%s'", path);
    for (size_t at = 0, len = CHUNK; rc == 0 && len == CHUNK; at += len)
        if ((rc = tree_read(tree, handle, chunk, &len, at, err)) == 0)
            rc = write_out((Str){chunk, len}, err);
    tree_close(tree, handle);
    return rc;
}
