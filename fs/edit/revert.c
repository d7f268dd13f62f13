/* Dropping pending changes. */
#include "fs/edit/internal.h"

typedef struct {
    Editor *ed;
    Str path; /* empty for everything */
    Arena arena;
    VEC(Link *) links;
    VEC(Node *) nodes;
} Revert;

static bool is_below(const Revert *r, const Buf *path)
{
    return !r->path.n || (path->n >= r->path.n && memcmp(path->at, r->path.at, r->path.n) == 0 &&
                          (path->n == r->path.n || path->at[r->path.n] == '/'));
}

/* A link is meant by the name that it has, and by the one that it had. */
static bool is_meant(const Revert *r, const Link *link, Buf *path)
{
    buf_cut(path, 0);
    link_path(path, link);
    if (is_below(r, path) || !link->origin)
        return is_below(r, path);
    buf_cut(path, 0);
    buf_puts(path, link->folder->area == AREA_PARAMS ? "params/" : "meta/");
    item_path(path, link->origin);
    return is_below(r, path);
}

/* The verdict, which the next judgement sets anew, marks those that are taken. */
static void take(Revert *r, Link *link)
{
    if (link && link->listed && link->verdict != INVALID) {
        link->verdict = INVALID;
        PUSH(&r->arena, &r->links, link);
    }
}

static const char *home_name(const Link *link)
{
    return link->origin ? link->origin->name : link->name;
}

/* To go back, a link needs its old name free and the folders above that in their old places. */
static void take_dependents(Revert *r, Link *link)
{
    if (link->home) {
        take(r, folder_find(link->home, home_name(link)));
        for (Link *above = link->home->names; above;
             above = (above->home ? above->home : above->folder)->names)
            if (above->removed || link->node->folder)
                take(r, above);
    } else if (link->node->folder) {
        EACH_LINK (child, link->node)
            take(r, child);
    }
    for (Link *name = link->node->names; name && (link->parked || link_is_retargeted(link));
         name = name->next_name)
        if (name->scratch || name->due)
            take(r, name);
}

static int gather(void *context, Err *err)
{
    Revert *r = context;
    Tree *tree = &r->ed->tree;
    Buf path = {.arena = &r->arena};
    for (Link *link = tree->changed; link; link = link->next_changed)
        link->verdict = IGNORED;
    for (Link *link = tree->changed; link; link = link->next_changed)
        if (is_meant(r, link, &path) && (!link->scratch || path.n == r->path.n))
            take(r, link);
    for (size_t i = 0; i < r->links.n; i++)
        take_dependents(r, r->links.at[i]);
    for (Pending *p = tree->pending; p; p = p->next) {
        Node *node = p->node;
        buf_cut(&path, 0);
        node_path(&path, node);
        bool meant = is_below(r, &path);
        for (const Link *name = node_owner(node)->names; name && !meant; name = name->next_name)
            meant = is_meant(r, name, &path);
        if (meant && !node_is_plain(node))
            PUSH(&r->arena, &r->nodes, node);
    }
    return 0;
}

static int go_home(Editor *ed, Link *link, Err *err)
{
    Tree *tree = &ed->tree;
    TRY(link_move(tree, link, link->home, home_name(link), err));
    link->removed = link->parked = link->due = false;
    link->hidden = 0;
    if (link_is_retargeted(link)) {
        Node *node = tree_bearer(tree, link->origin->tensor);
        if (!node)
            return FAIL_MEMORY(err);
        link_point(tree, link, node);
    }
    link_forget_change(tree, link);
    return 0;
}

static int undo(Revert *r, Err *err)
{
    Tree *tree = &r->ed->tree;
    for (size_t i = 0; i < r->nodes.n; i++) {
        if (r->nodes.at[i]->writers && r->nodes.at[i]->pending->unflushed)
            return FAIL(err, EBUSY, "a file is still being written");
    }
    for (size_t i = 0; i < r->nodes.n; i++) {
        node_settle(tree, r->nodes.at[i]);
        node_changed(r->nodes.at[i]);
    }
    size_t fresh = 0;
    for (size_t i = 0; i < r->links.n; i++)
        link_unname(r->links.at[i]);
    for (size_t i = 0; i < r->links.n; i++) {
        Link *link = r->links.at[i];
        if (link->home)
            TRY(go_home(r->ed, link, err));
        else if (!link->folder->names || link->folder->names->home ||
                 link->folder->names->verdict != INVALID)
            r->links.at[fresh++] = link;
    }
    /* Those in a new folder go with it. A view's own files go first, as its folder may be one. */
    for (int in_view = 1; in_view >= 0; in_view--)
        for (size_t i = 0; i < fresh; i++)
            if (r->links.at[i] && area_is_view(r->links.at[i]->folder->area) == in_view) {
                discard_link(r->ed, r->links.at[i]);
                r->links.at[i] = NULL;
            }
    return 0;
}

int edit_revert(Editor *ed, const char *path, Err *err)
{
    Revert r = {.ed = ed, .path = str(path)};
    Node *node;
    int rc = arena_guard(gather, &r, err);
    if (rc == 0 && !r.links.n && !r.nodes.n)
        rc = tree_resolve(&ed->tree, path, &node, err);
    if (rc == 0)
        rc = undo(&r, err);
    arena_free(&r.arena);
    note_change(ed);
    return rc;
}
