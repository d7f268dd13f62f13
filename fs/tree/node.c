#include "fs/tree/node.h"

#include "core/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <xxhash.h>

enum { LONGEST_LOG = 1 << 18 };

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

static Link **bucket_of(const Folder *folder, const char *name)
{
    return &folder->buckets[map_hash(str(name)) & (folder->bucket_count - 1)];
}

static void add_to_bucket(Folder *folder, Link *link)
{
    Link **bucket = bucket_of(folder, link->name);
    link->next_in_bucket = *bucket;
    link->unnamed = false;
    *bucket = link;
}

/* Makes room for one more link, closing the gaps left by those that have gone. */
static bool make_room(Folder *f)
{
    if (f->n < f->cap)
        return true;
    size_t cap = 4, kept = 0;
    while (cap < 2 * f->present)
        cap *= 2;
    struct Entry *entries = calloc(cap, sizeof *entries);
    Link **buckets = calloc(cap / 2, sizeof(Link *));
    if (!entries || !buckets) {
        free(entries);
        free(buckets);
        return false;
    }
    free(f->buckets);
    f->buckets = buckets;
    f->bucket_count = cap / 2;
    for (size_t i = 0; i < f->n; i++) {
        Link *link = f->entries[i].link;
        if (link)
            entries[kept++] = f->entries[i];
        if (link && !link->unnamed)
            add_to_bucket(f, link);
    }
    free(f->entries);
    f->entries = entries;
    f->n = kept;
    f->cap = cap;
    return true;
}

static size_t first_after(const Folder *f, uint64_t order)
{
    size_t low = 0, high = f->n;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (f->entries[middle].order > order)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void enter(Tree *tree, Link *link, Node *folder)
{
    Folder *f = folder->folder;
    link->folder = folder;
    link->order = ++tree->orders;
    f->entries[f->n++] = (struct Entry){link->order, link};
    f->present++;
    add_to_bucket(f, link);
}

void link_unname(Link *link)
{
    if (link->unnamed)
        return;
    Link **at = bucket_of(link->folder->folder, link->name);
    while (*at != link)
        at = &(*at)->next_in_bucket;
    *at = link->next_in_bucket;
    link->unnamed = true;
}

static void leave(Link *link)
{
    Folder *f = link->folder->folder;
    link_unname(link);
    f->entries[first_after(f, link->order - 1)].link = NULL;
    f->present--;
}

void link_point(Tree *tree, Link *link, Node *node)
{
    Node *old = link->node;
    if (old) {
        Link **at = &old->names;
        while (*at != link)
            at = &(*at)->next_name;
        *at = link->next_name;
    }
    link->node = node;
    link->next_name = NULL;
    if (node) {
        Link **end = &node_hold(node)->names;
        while (*end)
            end = &(*end)->next_name;
        *end = link;
    }
    if (old)
        node_release(tree, old, 1);
}

Link *link_add(Tree *tree, Node *folder, const char *name, Node *node)
{
    Link *link = node && make_room(folder->folder) ? calloc(1, sizeof *link) : NULL;
    if (!link || !(link->name = strdup(name))) {
        free(link);
        if (node)
            node_release(tree, node_hold(node), 1);
        return NULL;
    }
    enter(tree, link, folder);
    link_point(tree, link, node);
    return link;
}

void link_drop(Tree *tree, Link *link)
{
    if (link->node->folder)
        EACH_LINK (child, link->node)
            link_drop(tree, child);
    if (link->origin && tree->link_of[link->folder->area][link->origin->index] == link)
        tree->link_of[link->folder->area][link->origin->index] = NULL;
    link_forget_change(tree, link);
    leave(link);
    link_point(tree, link, NULL);
    free(link->name);
    free(link);
}

int link_move(Tree *tree, Link *link, Node *folder, const char *name, Err *err)
{
    char *copy = make_room(folder->folder) ? strdup(name) : NULL;
    if (!copy)
        return FAIL_MEMORY(err);
    leave(link);
    free(link->name);
    link->name = copy;
    enter(tree, link, folder);
    return 0;
}

void link_note_change(Tree *tree, Link *link)
{
    tree->salt += tree->salt == 0;
    if (link->listed)
        return;
    link->listed = true;
    link->previous_changed = tree->last_changed;
    link->next_changed = NULL;
    *(tree->last_changed ? &tree->last_changed->next_changed : &tree->changed) = link;
    tree->last_changed = link;
}

void link_forget_change(Tree *tree, Link *link)
{
    if (!link->listed)
        return;
    *(link->previous_changed ? &link->previous_changed->next_changed : &tree->changed) =
        link->next_changed;
    *(link->next_changed ? &link->next_changed->previous_changed : &tree->last_changed) =
        link->previous_changed;
    link->listed = false;
    link->verdict = IGNORED;
    link->drafted = NULL;
}

bool link_is_moved(const Link *link)
{
    return link->origin &&
           (link->folder != link->home || strcmp(link->name, link->origin->name) != 0);
}

bool link_is_retargeted(const Link *link)
{
    return link->origin && link->origin->kind == ITEM_TENSOR &&
           link->node->tensor != link->origin->tensor;
}

Link *folder_find(const Node *folder, const char *name)
{
    Link *link = folder->folder->buckets ? *bucket_of(folder->folder, name) : NULL;
    while (link && strcmp(link->name, name) != 0)
        link = link->next_in_bucket;
    return link;
}

Link *folder_after(const Node *folder, uint64_t order)
{
    const Folder *f = folder->folder;
    for (size_t i = first_after(f, order); i < f->n; i++)
        if (f->entries[i].link)
            return f->entries[i].link;
    return NULL;
}

const Item *folder_item(const Tree *tree, const Node *folder)
{
    return folder->area < AREA_PROGRAM && folder == tree->top[folder->area]
               ? tree->store.model->root
           : folder->names ? folder->names->origin
                           : NULL;
}

void tree_log(Tree *tree, const Node *about, const char *format, ...)
{
    Buf line = {0}, *log = &tree->log;
    Err text;
    va_list args;
    va_start(args, format);
    vsnprintf(text.msg, sizeof text.msg, format, args);
    va_end(args);
    if (about)
        node_path(&line, about);
    buf_printf(&line, "%s%s", line.n ? ": " : "", text.msg);
    if (log->n > LONGEST_LOG) {
        const char *rest = strchr(log->at + log->n / 2, '\n') + 1;
        size_t n = strlen(rest);
        memmove(log->at, rest, n);
        buf_cut(log, n);
    }
    text_escape(log, buf_view(&line));
    buf_byte(log, '\n');
    if (log->failed)
        buf_free(log);
    buf_free(&line);
}
