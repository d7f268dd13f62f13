#include "fs/tree/whole.h"

#include "core/task/excerpt.h"
#include "fs/tree/file.h"
#include "fs/tree/link.h"
#include "fs/tree/log.h"
#include "fs/tree/node.h"
#include "fs/tree/view.h"

#define NAME "model.safetensors"

/* A file that is withdrawn keeps its size, or the kernel would take it to end early. */
static int file_size(Tree *tree, Node *file, uint64_t *size, Err *err)
{
    *size = file->memo->size;
    return 0;
}

static Blob *file_bytes(const Node *file, BlobSpace *space)
{
    return file->memo->bytes;
}

/* The file and the folder that it is in are both views of a folder of params/, so the file has an
 * area of its own. */
static const NodeKind file_kind = {.size = file_size, .bytes = file_bytes, .mode = S_IFREG | 0444};
static const View file_view = {.suffix = "/" NAME};
static const Area file_area = {".safetensors", AREA_VIEW, &file_kind, NULL, &file_view};

typedef struct {
    const Model *model;
    const Item *folder;
    Memo *memo;
} Excerpt;

static int make(void *context, Err *err)
{
    const Excerpt *m = context;
    return excerpt_convert(&m->memo->arena, m->model, m->folder, NAME, &m->memo->bytes, err);
}

/* A folder that cannot be such a file has none, and the log says why. */
static int find_file(Tree *tree, Node *subject, Node **out, Err *err)
{
    const Item *folder = subject ? folder_item(subject) : NULL;
    if (!folder)
        return FAIL(err, ENOENT, "its folder is not committed yet");
    if (tree->is_writing)
        return FAIL(err, EBUSY, "a commit is being written; try again when that is done");
    if (!(*out = node_view(subject, &file_area))) {
        if (!(*out =
                  node_new(tree, &file_kind, &file_area, subject->ino + tree->withdrawals, NAME)))
            return FAIL_MEMORY(err);
        view_attach(*out, subject);
        tree->has_wholes = true;
        if (tree->withdrawals)
            node_changed(*out);
    }
    if (!(*out)->memo) {
        TRY(memo_keep(*out, 0, 0, str(""), err));
        Memo *memo = (*out)->memo;
        if (arena_guard(make, &(Excerpt){tree->store.model, folder, memo}, err) == 0) {
            memo->size = memo->bytes->size;
        } else {
            memo->bytes = NULL;
            arena_free(&memo->arena);
            buf_puts(&memo->text, err->msg);
            tree_log(tree, *out, "there is no such file: %s", err->msg);
        }
    }
    return (*out)->memo->bytes ? 0 : FAIL(err, ENOENT, "%s", buf_text(&(*out)->memo->text));
}

static bool is_shown(const Link *link)
{
    return link && name_is_real(link->state) && link->node->folder && strcmp(link->name, NAME) != 0;
}

static int lookup(Tree *tree, Node *folder, const char *name, Node **out, Err *err)
{
    if (strcmp(name, NAME) == 0)
        return find_file(tree, folder->subject, out, err);
    const Link *link = folder->subject ? folder_find(folder->subject, name) : NULL;
    if (!is_shown(link))
        return folder_lookup(tree, folder, name, out, err);
    return (*out = view_of(tree, link->node, folder->area)) ? 0 : FAIL_MEMORY(err);
}

static int list(Tree *tree, Node *folder, uint64_t position, TreeVisitor visit, void *context,
                Err *err)
{
    Node *node;
    int rc = position ? -ENOENT : find_file(tree, folder->subject, &node, err);
    if (rc == 0 ? !visit(context, NAME, node, 1) : rc != -ENOENT)
        return rc;
    position -= position > 0;
    for (Link *link; folder->subject && (link = folder_after(folder->subject, position));
         position = link->order) {
        if (!is_shown(link))
            continue;
        if (!(node = view_of(tree, link->node, folder->area)))
            return FAIL_MEMORY(err);
        if (!visit(context, link->name, node, link->order + 1))
            break;
    }
    return 0;
}

static const NodeKind folder_kind = {.lookup = lookup, .list = list, .mode = S_IFDIR | 0555};
static const View view = {.suffix = ""};
const Area area_safetensors = {".safetensors", AREA_VIEW, &folder_kind, NULL, &view};

void wholes_withdraw(Tree *tree)
{
    for (Node *node = tree->has_wholes ? tree->nodes : NULL, *next; node; node = next) {
        next = node->next;
        if (node->area != &file_area)
            continue;
        if (node->memo) {
            node->memo->bytes = NULL;
            arena_free(&node->memo->arena);
        }
        if (node->subject)
            view_detach(tree, node);
    }
    tree->has_wholes = false;
    tree->withdrawals++;
}
