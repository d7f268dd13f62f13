/* Finding and listing. */
#include "fs/tree/tree.h"

#include <stdio.h>

/* In a view's folder, its own files come first, and then those that it shows of params/. */
static const uint64_t SHOWN = 1ULL << 48;

Node *view_of(Tree *tree, Node *subject, Area area)
{
    Node **view = &subject->views[area - AREA_NPY];
    if (!*view && (*view = node_new(tree, subject->kind, area, subject->ino,
                                    (char[]){(char)('0' + area), 0}))) {
        node_hold(*view)->subject = subject;
        (*view)->mtime = subject->mtime;
    }
    return *view;
}

bool view_shows(const Link *link, Area area)
{
    Layout layout;
    return !link->removed && !link->scratch && !(link->hidden >> (area - AREA_NPY) & 1) &&
           (link->node->folder || node_values(link->node, &layout));
}

Link *view_find(const Node *folder, const char *name, char stem[256])
{
    Link *link = folder->subject ? folder_find(folder->subject, name) : NULL;
    bool suffixed = folder->area == AREA_NPY && str_ends_nocase(str(name), ".npy");
    snprintf(stem, 256, "%.*s",
             (int)(suffixed                   ? strlen(name) - 4
                   : folder->area == AREA_NPY ? 0
                                              : strlen(name)),
             name);
    if (!folder->subject || folder->area != AREA_NPY ||
        (link && link->node->folder && !link->removed))
        return link;
    link = suffixed ? folder_find(folder->subject, stem) : NULL;
    return link && !link->node->folder ? link : NULL;
}

static int prepare(Tree *tree, Node *folder, Err *err)
{
    if (!folder->folder)
        return FAIL(err, ENOTDIR, "not a folder");
    if (tree->broken)
        return FAIL(err, EIO, "memory ran out after a commit; unmount and mount again");
    return folder->area == AREA_PROGRAM && !folder->folder->filled ? shelf_fill(tree, folder, err)
                                                                   : 0;
}

int tree_lookup(Tree *tree, Node *folder, const char *name, Node **out, Err *err)
{
    char stem[256];
    TRY(prepare(tree, folder, err));
    if (strlen(name) >= sizeof stem)
        return FAIL(err, ENAMETOOLONG, "the name is too long");
    Link *link = folder_find(folder, name);
    if (link && !link->removed) {
        *out = link->node;
        return 0;
    }
    link = area_is_view(folder->area) ? view_find(folder, name, stem) : NULL;
    if (!link || !view_shows(link, folder->area))
        return FAIL(err, ENOENT, "no such file");
    return (*out = view_of(tree, link->node, folder->area)) ? 0 : FAIL_MEMORY(err);
}

int tree_resolve(Tree *tree, const char *path, Node **out, Err *err)
{
    *out = tree->root;
    for (const char *rest = path; *rest;) {
        char name[257];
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
    TRY(prepare(tree, folder, err));
    for (Link *link; position < SHOWN && (link = folder_after(folder, position));
         position = link->order) {
        bool unlisted = link->removed || (folder == tree->root && link->name[0] == '.');
        if (!unlisted && !visit(context, link->name, link->node, link->order))
            return 0;
    }
    position = position < SHOWN ? 0 : position - SHOWN;
    for (Link *link; folder->subject && (link = folder_after(folder->subject, position));
         position = link->order) {
        char name[300];
        snprintf(name, sizeof name, "%s%s", link->name,
                 folder->area == AREA_NPY && !link->node->folder ? ".npy" : "");
        if (!view_shows(link, folder->area) || folder_find(folder, name))
            continue;
        Node *view = view_of(tree, link->node, folder->area);
        if (!view)
            return FAIL_MEMORY(err);
        if (!visit(context, name, view, SHOWN + link->order))
            break;
    }
    return 0;
}
