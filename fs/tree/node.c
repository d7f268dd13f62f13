#include "fs/tree/node.h"

#include <stdlib.h>
#include <time.h>
#include <xxhash.h>

/* An inode number is a hash of the path, so it is the same from one mount to the next. Once names
 * have changed it is salted, since the node that had that path may live on under another. */
Node *node_new(Tree *tree, NodeKind kind, Area area, uint64_t parent_ino, const char *name)
{
    Node *node = calloc(1, sizeof *node + (kind == NODE_FOLDER ? sizeof(Folder) : 0));
    if (!node)
        return NULL;
    tree->salt += tree->salt != 0;
    *node = (Node){.kind = kind,
                   .area = area,
                   .mtime = tree->mtime,
                   .epoch = tree->epoch,
                   .next = tree->nodes};
    node->ino = XXH3_64bits_withSeed(name, strlen(name), parent_ino + tree->salt) >> 1 | 2;
    node->folder = kind == NODE_FOLDER ? (Folder *)(node + 1) : NULL;
    if (tree->nodes)
        tree->nodes->previous = node;
    return tree->nodes = node;
}

Pending *node_pend(Tree *tree, Node *node)
{
    if (node->pending || !(node->pending = calloc(1, sizeof(Pending))))
        return node->pending;
    *node->pending = (Pending){.node = node, .previous = tree->last_pending};
    *(tree->last_pending ? &tree->last_pending->next : &tree->pending) = node->pending;
    return tree->last_pending = node->pending;
}

void node_settle(Tree *tree, Node *node)
{
    Pending *p = node->pending;
    if (!p)
        return;
    *(p->previous ? &p->previous->next : &tree->pending) = p->next;
    *(p->next ? &p->next->previous : &tree->last_pending) = p->previous;
    stage_free(p->stage);
    free(p->refusal);
    free(p);
    node->pending = NULL;
}

void node_release(Tree *tree, Node *node, uint64_t refs)
{
    if ((node->refs -= refs))
        return;
    for (size_t i = 0; i < VIEW_COUNT; i++) {
        if (!node->views[i])
            continue;
        node->views[i]->subject = NULL;
        node_release(tree, node->views[i], 1);
    }
    if (node->folder) {
        EACH_LINK (link, node)
            link_drop(tree, link);
        free(node->folder->entries);
        free(node->folder->buckets);
    }
    if (node->tensor && node->epoch == tree->epoch && tree->bearer[node->tensor->index] == node)
        tree->bearer[node->tensor->index] = NULL;
    node_settle(tree, node);
    *(node->previous ? &node->previous->next : &tree->nodes) = node->next;
    if (node->next)
        node->next->previous = node->previous;
    free(node->computed);
    free(node);
}

void node_changed(Node *node)
{
    node->version++;
    clock_gettime(CLOCK_REALTIME, &node->mtime);
    for (size_t i = 0; i < VIEW_COUNT; i++)
        if (node->views[i])
            node_changed(node->views[i]);
}

Link *node_name(const Node *node)
{
    Link *link = node->names;
    while (link && (link->removed || link->scratch))
        link = link->next_name;
    return link;
}

void node_path(Buf *out, const Node *node)
{
    const Node *named = node->subject && !node->names ? node->subject : node;
    const Link *link = node_name(named) ? node_name(named) : named->names;
    if (link && named == node) {
        link_path(out, link);
    } else if (link) {
        static const char *const tops[] = {".npy", ".text", ".stats"};
        Buf path = {0};
        link_path(&path, link);
        buf_puts(out, tops[node->area - AREA_NPY]);
        buf_str(out, str_from(buf_view(&path), MIN(path.n, strlen("params"))));
        buf_puts(out, node->area == AREA_NPY && node->kind == NODE_FILE ? ".npy" : "");
        buf_free(&path);
    } else if (node->area != AREA_FIXED) {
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
