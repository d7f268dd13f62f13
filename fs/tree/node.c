#include "fs/tree/node.h"

#include "fs/tree/content.h"

#include <assert.h>
#include <stdlib.h>
#include <time.h>
#include <xxhash.h>

/* An inode number is a hash of the path, so it is the same from one mount to the next. Once names
 * have changed it is salted, since the node that had that path may live on under another. */
Node *node_new(Tree *tree, const NodeKind *kind, const Area *area, uint64_t parent_ino,
               const char *name)
{
    Node *node = calloc(1, sizeof *node + (S_ISDIR(kind->mode) ? sizeof(Folder) : 0));
    if (!node)
        return NULL;
    tree->salt += tree->salt != 0;
    *node = (Node){.kind = kind,
                   .area = area,
                   .mtime = tree->mtime,
                   .generation = ++tree->generations,
                   .next = tree->nodes};
    node->ino = XXH3_64bits_withSeed(name, strlen(name), parent_ino + tree->salt) >> 1 | 2;
    node->folder = S_ISDIR(kind->mode) ? (Folder *)(node + 1) : NULL;
    if (tree->nodes)
        tree->nodes->previous = node;
    return tree->nodes = node;
}

Node *node_create(Tree *tree, const NodeKind *kind, const Node *folder, const char *name)
{
    tree->salt++;
    Node *node = node_new(tree, kind, folder->area, folder->ino, name);
    if (node)
        node_changed(node);
    return node;
}

void node_release(Tree *tree, Node *node, uint64_t refs)
{
    if ((node->refs -= refs))
        return;
    for (Node *view = node->views, *next; view; view = next) {
        next = view->next_view;
        view->subject = view->next_view = NULL;
        view->version++;
        node_release(tree, view, 1);
    }
    if (node->folder) {
        assert(!node->folder->present);
        free(node->folder->entries);
        free(node->folder->buckets);
    }
    if (node->tensor)
        tree->node_of[node->tensor->index] = NULL;
    content_discard(tree, node);
    *(node->previous ? &node->previous->next : &tree->nodes) = node->next;
    if (node->next)
        node->next->previous = node->previous;
    if (node->memo) {
        buf_free(&node->memo->text);
        arena_free(&node->memo->arena);
    }
    free(node->memo);
    free(node);
}

void node_changed(Node *node)
{
    node->version++;
    clock_gettime(CLOCK_REALTIME, &node->mtime);
    for (Node *view = node->views; view; view = view->next_view)
        node_changed(view);
}

Node *node_view(const Node *subject, const Area *area)
{
    Node *view = subject->views;
    while (view && view->area != area)
        view = view->next_view;
    return view;
}

void view_attach(Node *view, Node *subject)
{
    view->subject = subject;
    view->next_view = subject->views;
    subject->views = node_hold(view);
}

void view_detach(Tree *tree, Node *view)
{
    Node **at = &view->subject->views;
    while (*at != view)
        at = &(*at)->next_view;
    *at = view->next_view;
    view->subject = view->next_view = NULL;
    view->version++;
    node_release(tree, view, 1);
}

static void take_views(Node *subject, Node *views)
{
    for (subject->views = views; views; views = views->next_view) {
        views->subject = subject;
        node_changed(views);
    }
}

void views_swap(Node *a, Node *b)
{
    Node *views = a->views;
    take_views(a, b->views);
    take_views(b, views);
}

Link *node_name_in(const Node *node, NameState state)
{
    Link *link = node->names;
    while (link && link->state != state)
        link = link->next_name;
    return link;
}

Link *node_name(const Node *node)
{
    Link *link = node->names;
    while (link && !name_is_real(link->state))
        link = link->next_name;
    return link;
}

void node_path(Buf *out, const Node *node)
{
    const Node *named = node->names ? node : node_named(node);
    const Link *link = node_name(named) ? node_name(named) : named->names;
    if (link && named == node) {
        link_path(out, link);
    } else if (link) {
        Buf path = {0};
        link_path(&path, link);
        buf_puts(out, node->area->name);
        buf_str(out, str_from(buf_view(&path), MIN(path.n, strlen(named->area->name))));
        buf_puts(out, node->folder ? "" : node->area->view->suffix);
        buf_free(&path);
    } else if (role_of(node) != AREA_FIXED) {
        buf_puts(out, "(a removed file)");
    }
}

void link_path(Buf *out, const Link *link)
{
    size_t before = out->n;
    node_path(out, link->folder);
    buf_puts(out, out->n > before ? "/" : "");
    buf_puts(out, link->name);
}
