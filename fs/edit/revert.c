#include "fs/edit/revert.h"

#include "fs/tree/bind.h"
#include "fs/tree/change.h"
#include "fs/tree/content.h"
#include "fs/tree/folder.h"
#include "fs/tree/link.h"

typedef struct {
    Tree *tree;
    Str path;         /* empty for everything */
    Link *only;       /* if this is set, the path means nothing */
    const Node *view; /* the file or folder of a view that the path names */
    Arena arena;
    Map taken;
    VEC(Link *) links;
    VEC(Node *) files;
} Revert;

static bool is_below(const Revert *r, const Buf *path)
{
    return !r->path.n || (path->n >= r->path.n && memcmp(path->at, r->path.at, r->path.n) == 0 &&
                          (path->n == r->path.n || path->at[r->path.n] == '/'));
}

/* The path to revert may match either the name that a link has, or the one that it had. */
static bool is_meant(const Revert *r, const Link *link, Buf *path)
{
    buf_cut(path, 0);
    link_path(path, link);
    if (is_below(r, path) || !(link->origin || link->stored_name))
        return is_below(r, path);
    if (link->stored_name) {
        buf_cut(path, path->n - strlen(link->name));
        buf_puts(path, link->stored_name);
        return is_below(r, path);
    }
    buf_cut(path, 0);
    buf_printf(path, "%s/", link->node->area->name);
    item_path(path, link->origin);
    return is_below(r, path);
}

static void take(Revert *r, Link *link)
{
    if (link && link->state != NAME_STORED && !map_get_by_address(&r->taken, link)) {
        map_put_by_address(&r->arena, &r->taken, link, link);
        PUSH(&r->arena, &r->links, link);
    }
}

/* To go back, a link needs its old name to be free and its old folder to exist. A folder also needs
 * the folders above its old one to be in their old places, as any of them may be inside it by
 * now. */
static void take_obstacles(Revert *r, const Link *link)
{
    Node *home = link_home(r->tree, link);
    take(r, folder_find(home, link_stored_name(link)));
    take(r, folder_find_across(r->tree, home, link_stored_name(link)));
    if (name_is_gone(home->names->state))
        take(r, home->names);
    for (Link *above = home->names; link->node->folder && above;
         above = link_home(r->tree, above)->names)
        take(r, above);
}

/* A rename to a scratch name, or over another tensor, is two changes of one file's names. */
static void take_other_half(Revert *r, const Link *link)
{
    bool arrived = link_is_retargeted(link) && name_is_live(link->state);
    for (Link *name = link->node->names; name; name = name->next_name)
        if ((link->state == NAME_PARKED && name->state == NAME_SCRATCH) ||
            (link->state == NAME_SCRATCH && name->state == NAME_PARKED) ||
            (arrived && name->state == NAME_VACATED))
            take(r, name);
}

/* Scratch files stay, unless one is named exactly. */
static void take_meant(Revert *r)
{
    Buf path = {.arena = &r->arena};
    EACH_CHANGE (change, r->tree) {
        Link *link = change_link(change);
        if (link) {
            if (is_meant(r, link, &path) && (link->state != NAME_SCRATCH || path.n == r->path.n))
                take(r, link);
            continue;
        }
        Node *file = change_content(change)->node;
        buf_cut(&path, 0);
        node_path(&path, file);
        bool meant = is_below(r, &path);
        for (const Link *name = node_named(file)->names; name && !meant; name = name->next_name)
            meant = is_meant(r, name, &path);
        if (meant && !node_is_plain(file))
            PUSH(&r->arena, &r->files, file);
    }
}

static bool has_work(const Revert *r)
{
    return r->links.n || r->files.n;
}

static int gather(void *context, Err *err)
{
    Revert *r = context;
    if (r->only)
        take(r, r->only);
    else
        take_meant(r);
    for (size_t i = 0; i < r->links.n; i++) {
        Link *link = r->links.at[i];
        if (name_has_place(link->state))
            take_obstacles(r, link);
        else if (link->node->folder)
            EACH_LINK (child, link->node)
                take(r, child);
        take_other_half(r, link);
    }
    return 0;
}

static int go_home(Tree *tree, Link *link, Err *err)
{
    if (link_is_moved(tree, link))
        TRY(link_move(tree, link, link_home(tree, link), link_stored_name(link), err));
    if (link_is_retargeted(link)) {
        Node *node = tree_tensor_node(tree, link->origin->tensor);
        if (!node)
            return FAIL_MEMORY(err);
        link_point(tree, link, node);
    }
    link_apply(tree, link, name_is_gone(link->state) ? ON_REFILL : ON_MOVE);
    return 0;
}

static bool goes_with_folder(const Revert *r, const Link *link)
{
    const Link *above = link->folder->names;
    return above && !name_has_place(above->state) && map_get_by_address(&r->taken, above);
}

static int apply(Revert *r, Err *err)
{
    Link **links = r->links.at;
    for (size_t i = 0; i < r->files.n; i++)
        if (content_is_unflushed(content_state(r->files.at[i])))
            return FAIL(err, EBUSY, "a file is still being written");
    for (size_t i = 0; i < r->files.n; i++) {
        content_discard(r->tree, r->files.at[i]);
        node_changed(r->files.at[i]);
    }
    /* Dropping a folder frees the links in it, so all else is done first. */
    size_t folders = 0;
    for (size_t i = 0; i < r->links.n; i++) {
        if (name_has_place(links[i]->state))
            TRY(go_home(r->tree, links[i], err));
        else if (!links[i]->node->folder)
            link_drop(r->tree, links[i]);
        else if (!goes_with_folder(r, links[i]))
            links[folders++] = links[i];
    }
    for (size_t i = 0; i < folders; i++)
        link_drop(r->tree, links[i]);
    return 0;
}

/* A finished write through a view has become a change of the tensor, so the path of a view's file
 * means the tensor too. A view's folder does not stand for all that is pending in params/. */
static int gather_behind_view(void *context, Err *err)
{
    Revert *r = context;
    const Node *view = r->view;
    const char *typed = r->path.at;
    Str below = str_from(r->path, strlen(view->area->name));
    below.n -= view->folder ? 0 : strlen(view->area->view->suffix);
    r->path = str(arena_printf(&r->arena, "%s%.*s", view->subject->area->name, STR_WHOLE(below)));
    TRY(gather(r, err));
    if (view->folder && has_work(r))
        return REFUSE(
            err, "the pending changes of the tensors in '%s' are kept under '%s'; revert that path",
            typed, r->path.at);
    return 0;
}

static int revert(Revert *r, Err *err)
{
    Node *node = NULL;
    TRY(tree_check_usable(r->tree, err));
    int rc = arena_guard(gather, r, err);
    if (rc == 0 && !r->only && !has_work(r))
        rc = tree_resolve(r->tree, r->path.at, &node, err);
    if (rc == 0 && node && node->subject && node->area->view->import) {
        r->view = node;
        rc = arena_guard(gather_behind_view, r, err);
    }
    if (rc == 0)
        rc = apply(r, err);
    arena_free(&r->arena);
    return rc;
}

int edit_revert(Editor *ed, const char *path, Err *err)
{
    return revert(&(Revert){.tree = &ed->tree, .path = str(path)}, err);
}

int revert_name(Tree *tree, Link *link, Err *err)
{
    return revert(&(Revert){.tree = tree, .only = link}, err);
}
