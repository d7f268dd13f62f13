#include "fs/tree/view.h"

#include "core/base/clock.h"
#include "fs/tree/content.h"
#include "fs/tree/file.h"
#include "fs/tree/link.h"

#include <stdio.h>
#include <unistd.h>

/* In a listing, a folder's own files come first, and those that it shows come past this position.
 */
static const uint64_t SHOWN = 1ULL << 48;

Node *view_of(Tree *tree, Node *subject, const Area *area)
{
    Node *view = node_view(subject, area);
    if (!view && (view = node_new(tree, subject->folder ? area->folders : area->files, area,
                                  subject->ino, area->name))) {
        view_attach(view, subject);
        view->mtime = subject->mtime;
    }
    return view;
}

static bool shows(const Link *link)
{
    Layout layout;
    return link && name_is_real(link->state) &&
           (link->node->folder || node_values(link->node, &layout));
}

bool view_stem(const Node *folder, const char *name, char stem[NAME_ROOM])
{
    const char *suffix = folder->area->view->suffix;
    if (!str_ends_nocase(str(name), suffix))
        return false;
    snprintf(stem, NAME_ROOM, "%.*s", (int)(strlen(name) - strlen(suffix)), name);
    return true;
}

Link *view_find(const Node *folder, const char *name)
{
    char stem[NAME_ROOM];
    if (!folder->subject)
        return NULL;
    Link *link = folder_find(folder->subject, name);
    if (shows(link) && link->node->folder)
        return link;
    link = view_stem(folder, name, stem) ? folder_find(folder->subject, stem) : NULL;
    return shows(link) && !link->node->folder ? link : NULL;
}

static int lookup(Tree *tree, Node *folder, const char *name, Node **out, Err *err)
{
    bool own = folder_find(folder, name) || folder_find_gone(folder, name, false);
    const Link *link = own ? NULL : view_find(folder, name);
    if (!link)
        return folder_lookup(tree, folder, name, out, err);
    return (*out = view_of(tree, link->node, folder->area)) ? 0 : FAIL_MEMORY(err);
}

static int list(Tree *tree, Node *folder, uint64_t position, TreeVisitor visit, void *context,
                Err *err)
{
    if (position < SHOWN && folder_list(tree, folder, position, visit, context, err))
        return 0;
    position = position < SHOWN ? 0 : position - SHOWN;
    for (Link *link; folder->subject && (link = folder_after(folder->subject, position));
         position = link->order) {
        char name[2 * NAME_ROOM];
        snprintf(name, sizeof name, "%s%s", link->name,
                 link->node->folder ? "" : folder->area->view->suffix);
        if (!shows(link) || folder_find(folder, name) || folder_find_gone(folder, name, false))
            continue;
        Node *view = view_of(tree, link->node, folder->area);
        if (!view)
            return FAIL_MEMORY(err);
        if (!visit(context, name, view, SHOWN + link->order))
            break;
    }
    return 0;
}

static Blob *view_bytes(const Node *file, BlobSpace *space)
{
    Layout layout;
    Blob *values = file->subject ? node_values(file->subject, &layout) : NULL;
    return values ? file->area->view->bytes(space, values, &layout) : NULL;
}

/* A tensor's values, for a reader that holds no lock. Each read takes the lock only for its own
 * length, and fails with EAGAIN once the tensor has changed. */
typedef struct {
    Blob blob;
    Tree *tree;
    const Node *file;
    uint32_t version;
} GuardedValues;

static int read_guarded(Blob *blob, void *to, size_t len, uint64_t off, Err *err)
{
    const GuardedValues *guarded = (GuardedValues *)blob;
    const Node *file = guarded->file;
    Layout layout;
    int rc = -ERESTART;
    while (rc == -ERESTART) {
        tree_lock(guarded->tree, LOCK_SHARED);
        Blob *values =
            file->version == guarded->version ? node_values(file->subject, &layout) : NULL;
        rc = values ? tree_read_blob(guarded->tree, values, to, len, off, err)
                    : FAIL(err, EAGAIN, "its tensor is being changed; try again when that is done");
        tree_lock(guarded->tree, LOCK_NONE);
    }
    return rc;
}

static int summarize(Tree *tree, Node *file, Buf *out, Err *err)
{
    static const BlobOps ops = {.read = read_guarded};
    Layout layout;
    const Blob *values = file->subject ? node_values(file->subject, &layout) : NULL;
    if (!values)
        return FAIL(err, ESTALE, "its tensor was removed");
    const Memo *memo = memo_recall(file, file->version);
    if (memo) {
        buf_str(out, buf_view(&memo->text));
        return 0;
    }
    GuardedValues guarded = {{&ops, values->size}, tree, file, file->version};
    TRY(UNLOCKED(tree, file->area->view->print(&guarded.blob, &layout, out, err)));
    return out->failed || file->area->view->size
               ? 0
               : memo_keep(file, guarded.version, out->n, buf_view(out), err);
}

/* A summary is of one state of its tensor, so it begins again whenever a writer gets in between. */
static int print_summary(Tree *tree, Node *file, Buf *out, Err *err)
{
    enum { PATIENCE = 30000, PAUSE_MICROSECONDS = 20000 };
    int64_t deadline = clock_steady() + PATIENCE;
    int rc;
    while ((rc = summarize(tree, file, out, err)) == -EAGAIN && clock_steady() < deadline) {
        buf_free(out);
        UNLOCKED(tree, usleep(PAUSE_MICROSECONDS));
    }
    return rc == -EAGAIN ? -EBUSY : rc;
}

static int summary_size(Tree *tree, Node *file, uint64_t *size, Err *err)
{
    Layout layout;
    const Blob *values = file->subject ? node_values(file->subject, &layout) : NULL;
    *size = values ? file->area->view->size(&layout, values->size) : 0;
    return 0;
}

const NodeKind view_folder = {.lookup = lookup, .list = list, .mode = S_IFDIR | 0755};
const NodeKind view_file = {.size = size_of_bytes, .bytes = view_bytes, .mode = S_IFREG | 0644};
const NodeKind summary_folder = {.lookup = lookup, .list = list, .mode = S_IFDIR | 0555};
const NodeKind summary_file = {.size = size_when_opened,
                               .print = print_summary,
                               .mode = S_IFREG | 0444,
                               .sizing = SIZE_AT_OPEN};
const NodeKind sized_summary_file = {
    .size = summary_size, .print = print_summary, .mode = S_IFREG | 0444};
