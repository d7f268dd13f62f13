#include "fs/tree/folder.h"

#include "fs/tree/link.h"

#include <stdio.h>

int folder_lookup(Tree *tree, Node *folder, const char *name, Node **out, Err *err)
{
    const Link *link = folder_find(folder, name);
    if (!link)
        return FAIL(err, ENOENT, "no such file");
    *out = link->node;
    return 0;
}

/* The root does not list its dotted folders. Returns 1 if the visitor stopped it. */
int folder_list(Tree *tree, Node *folder, uint64_t position, TreeVisitor visit, void *context,
                Err *err)
{
    for (Link *link; (link = folder_after(folder, position)); position = link->order) {
        bool listed = name_is_live(link->state) && !(folder == tree->root && link->name[0] == '.');
        if (listed && !visit(context, link->name, link->node, link->order))
            return 1;
    }
    return 0;
}

static int check_folder(const Tree *tree, const Node *folder, Err *err)
{
    return folder->folder ? tree_check_usable(tree, err) : FAIL(err, ENOTDIR, "not a folder");
}

int tree_lookup(Tree *tree, Node *folder, const char *name, Node **out, Err *err)
{
    TRY(check_folder(tree, folder, err));
    if (strlen(name) >= NAME_ROOM)
        return FAIL(err, ENAMETOOLONG, "the name is too long");
    return folder->kind->lookup(tree, folder, name, out, err);
}

int tree_resolve(Tree *tree, const char *path, Node **out, Err *err)
{
    *out = tree->root;
    for (const char *rest = path; *rest;) {
        char name[NAME_ROOM + 1];
        size_t n = strcspn(rest, "/");
        snprintf(name, sizeof name, "%.*s", (int)MIN(n, sizeof name), rest);
        rest += n + (rest[n] == '/');
        int rc = n == 0 || strcmp(name, ".") == 0 ? 0 : tree_lookup(tree, *out, name, out, err);
        if (rc < 0)
            return FAIL_WITHIN(err, rc, "'%s'", path);
    }
    return 0;
}

int tree_list(Tree *tree, Node *folder, uint64_t position, TreeVisitor visit, void *context,
              Err *err)
{
    TRY(check_folder(tree, folder, err));
    TRY(folder->kind->list(tree, folder, position, visit, context, err));
    return 0;
}
