#include "fs/edit/view_names.h"

#include "fs/edit/commit.h"
#include "fs/edit/import.h"
#include "fs/edit/rules.h"
#include "fs/edit/staging.h"
#include "fs/tree/content.h"
#include "fs/tree/link.h"
#include "fs/tree/view.h"

int view_make_again(Tree *tree, Node *folder, const char *name, Node **out, Err *err)
{
    const Link *shown = view_find(folder, name);
    if (shown && !(*out = view_of(tree, shown->node, folder->area)))
        return FAIL_MEMORY(err);
    if (shown)
        TRY(replace_bytes(tree, *out, NULL, err));
    unhide(tree, folder, name);
    return shown != NULL;
}

/* The file that showed there goes on as a plain one, with its bytes if they are `wanted`. */
static int hide(Tree *tree, Node *folder, const char *name, Node *file, bool wanted, Err *err)
{
    if (wanted || file->handles)
        TRY(make_backup(tree, file, err));
    if (!link_add(tree, folder, name, node_create(tree, folder->area->files, folder, name),
                  NAME_HIDDEN))
        return FAIL_MEMORY(err);
    if (file->content)
        content_advance(tree, file, ON_ADJUST);
    view_detach(tree, file);
    return 0;
}

int view_unlink(Tree *tree, Node *folder, const char *name, Err *err)
{
    Node *file;
    TRY(tree_lookup(tree, folder, name, &file, err));
    return file->folder ? FAIL(err, EISDIR, "it is a folder")
                        : hide(tree, folder, name, file, false, err);
}

typedef struct {
    Node *file;
    Node *folder, *to_folder;
    const char *name, *to_name;
    Link *own, *over; /* NULL where the view itself has no link */
} Rename;

static int rename_to_scratch(Tree *tree, const Rename *r, Err *err)
{
    if (r->own) {
        TRY(link_move(tree, r->own, r->to_folder, r->to_name, err));
        link_apply(tree, r->own, ON_MOVE_TO_SCRATCH);
    } else {
        TRY(hide(tree, r->folder, r->name, r->file, true, err));
        if (!link_add(tree, r->to_folder, r->to_name, r->file, NAME_SCRATCH))
            return FAIL_MEMORY(err);
    }
    if (r->over)
        link_drop(tree, r->over);
    return 0;
}

static int rename_to_tensor(Editor *ed, const Rename *r, Err *err)
{
    Tree *tree = &ed->tree;
    Node *tensor;
    int rc = import_by_name(tree, r->file, r->to_folder, r->to_name, &tensor, err);
    TRY(rc == -EAGAIN ? -EINVAL : rc);
    if (!r->own)
        TRY(hide(tree, r->folder, r->name, r->file, false, err));
    if (r->over)
        link_drop(tree, r->over);
    become_view(tree, r->file, tensor);
    return commit_file(ed, tensor, err);
}

int view_rename(Editor *ed, Node *folder, const char *name, Node *to_folder, const char *to_name,
                Err *err)
{
    Tree *tree = &ed->tree;
    Rename r = {.folder = folder, .to_folder = to_folder, .name = name, .to_name = to_name};
    TRY(tree_lookup(tree, folder, name, &r.file, err));
    r.own = folder_find(folder, name);
    r.over = folder_find(to_folder, to_name);
    const Link *target = view_find(to_folder, to_name);
    if (r.file->folder)
        return FAIL(err, EPERM, "a folder cannot be renamed in a view; rename it in params/");
    if (target && target->node->folder)
        return FAIL(err, EISDIR, "a folder has that name");
    if ((r.own && r.own == r.over) || (target && target->node == r.file->subject))
        return 0;
    node_hold(r.file);
    int rc = target || (r.own && !name_is_scratch(to_folder, to_name))
                 ? rename_to_tensor(ed, &r, err)
                 : rename_to_scratch(tree, &r, err);
    node_release(tree, r.file, 1);
    return rc;
}
