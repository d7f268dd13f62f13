#include "fs/mount/kernel_cache.h"

#include "fs/tree/link.h"
#include "fs/tree/node.h"

#include <linux/fuse.h>
#include <stdlib.h>
#include <unistd.h>

static const double FOREVER = 86400;

/* libfuse has a function for this message only from 3.18. */
enum { NOTIFY_NEW_EPOCH = 8, FIRST_PROTOCOL_WITH_EPOCHS = 44 };

/* The write fails only once the mount is gone. */
static bool drop_names(const KernelCache *cache)
{
    struct fuse_out_header message = {.len = sizeof message, .error = NOTIFY_NEW_EPOCH};
    return write(fuse_session_fd(cache->session), &message, sizeof message) > 0;
}

void kernel_cache_start(KernelCache *cache, const Tree *tree, struct fuse_session *session,
                        const struct fuse_conn_info *connection)
{
    *cache = (KernelCache){.session = session, .round = 1, .revision = tree->revision};
    cache->keeping = !tree->store.writable                                   ? KEEPS_FOREVER
                     : connection->proto_minor >= FIRST_PROTOCOL_WITH_EPOCHS ? KEEPS_UNTIL_TOLD
                                                                             : KEEPS_LITTLE;
}

void kernel_cache_end(KernelCache *cache)
{
    free(cache->described.at);
    *cache = (KernelCache){0};
}

/* A name in a view follows from another name and from a file's content, so it has no link whose
 * change would be noticed. */
double kernel_cache_name(const KernelCache *cache, const Node *node)
{
    const Link *name = node->names;
    bool lasts = name && (role_of(name->folder) == AREA_FIXED || node->kind->name_lasts),
         is_watched = cache->keeping == KEEPS_UNTIL_TOLD && role_of(node) != AREA_VIEW;
    return lasts || is_watched || cache->keeping == KEEPS_FOREVER ? FOREVER : 0;
}

static bool note_described(KernelCache *cache, fuse_ino_t ino)
{
    __typeof__(cache->described) *list = &cache->described;
    if (list->n == list->cap) {
        fuse_ino_t *at = reallocarray(list->at, 2 * list->cap + 16, sizeof *at);
        if (!at)
            return false;
        list->at = at;
        list->cap = 2 * list->cap + 16;
    }
    list->at[list->n++] = ino;
    return true;
}

double kernel_cache_attributes(KernelCache *cache, const Tree *tree, Node *node)
{
    if (node->kind->sizing >= SIZE_UNSTEADY)
        return 0;
    if (cache->keeping != KEEPS_UNTIL_TOLD)
        return cache->keeping == KEEPS_FOREVER || node->folder ? FOREVER : 0;
    if (node->described != cache->round &&
        !note_described(cache, node == tree->root ? FUSE_ROOT_ID : (uintptr_t)node))
        return 0;
    node->described = cache->round;
    return FOREVER;
}

bool kernel_cache_is_suspect(const KernelCache *cache, Node *node)
{
    bool is_suspect = node->described && node->described != cache->round;
    if (is_suspect)
        node->described = 0;
    return is_suspect;
}

/* Any change drops all attributes. That takes one message for each answer that gave some, and no
 * knowledge of what depends on what. */
Outdated kernel_cache_take_outdated(KernelCache *cache, Tree *tree)
{
    Outdated outdated = {.names = tree->lost_names && cache->keeping == KEEPS_UNTIL_TOLD};
    tree->lost_names = false;
    if (cache->revision != tree->revision && cache->described.n) {
        outdated.attributes.at = cache->described.at;
        outdated.attributes.n = cache->described.n;
        cache->described.at = NULL;
        cache->described.n = cache->described.cap = 0;
        cache->round += cache->round == UINT32_MAX ? 2 : 1;
    }
    cache->revision = tree->revision;
    return outdated;
}

int kernel_cache_drop_attributes(const KernelCache *cache, fuse_ino_t ino)
{
    return fuse_lowlevel_notify_inval_inode(cache->session, ino, -1, 0);
}

/* The answer that describes a node which the kernel does not know may be on its way. Dropping the
 * names makes the kernel look that node up again. */
void kernel_cache_drop(const KernelCache *cache, Outdated outdated)
{
    EACH (const fuse_ino_t, ino, outdated.attributes)
        outdated.names |= kernel_cache_drop_attributes(cache, *ino) == -ENOENT;
    if (outdated.names)
        drop_names(cache);
    free(outdated.attributes.at);
}

static const Node *node_at(Foreseen name)
{
    const Link *link = name.folder ? folder_find(name.folder, name.name) : NULL;
    return link ? link->node : NULL;
}

void naming_begin(Tree *tree, Naming *naming)
{
    for (size_t i = 0; i < COUNT(naming->names); i++) {
        naming->before[i] = node_at(naming->names[i]);
        tree->foreseen[i] = naming->names[i];
    }
}

/* The kernel keeps no name that is absent, so only those that it takes to be there are checked. */
int naming_end(Tree *tree, const Naming *naming, bool exchanges, int rc)
{
    const Node *const *before = naming->before;
    const Node *moved[] = {exchanges ? before[1] : NULL,
                           naming->names[1].folder ? before[0] : NULL};
    for (size_t i = 0; i < COUNT(moved); i++) {
        const Node *expected = rc < 0 ? before[i] : moved[i];
        tree->lost_names |= expected && node_at(naming->names[i]) != expected;
        tree->foreseen[i] = (Foreseen){0};
    }
    return rc;
}
