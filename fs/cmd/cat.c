#include "fs/cmd/cmd.h"
#include "fs/tree/file.h"
#include "fs/tree/folder.h"

int cmd_cat(const Args *args, Err *err)
{
    Tree *tree;
    Node *node;
    Handle *handle;
    const char *path = args->operands[1];
    char *chunk = arena_alloc(args->arena, CHUNK, 1);
    TRY(open_as_tree(args, args->operands[0], false, &tree, err));
    const char *in_params = arena_printf(args->arena, "params/%s", path);
    int rc = tree_resolve(tree, path, &node, err);
    if (rc < 0)
        return tree_resolve(tree, in_params, &node, &(Err){""}) == 0
                   ? FAIL(err, ENOENT, "'%s': no such file; did you mean '%s'?", path, in_params)
                   : rc;
    if ((rc = tree_open(tree, node, &handle, err)) < 0)
        return FAIL_WITHIN(err, rc, "'%s'", path);
    for (size_t at = 0, len = CHUNK; rc == 0 && len == CHUNK; at += len)
        if ((rc = tree_read(tree, handle, chunk, &len, at, err)) == 0)
            rc = write_out((Str){chunk, len}, err);
    tree_close(tree, handle);
    return rc;
}
