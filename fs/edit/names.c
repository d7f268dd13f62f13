#include "fs/edit/names.h"

#include "fs/edit/files.h"
#include "fs/edit/keys.h"
#include "fs/edit/places.h"
#include "fs/edit/rules.h"
#include "fs/edit/staging.h"
#include "fs/edit/view_names.h"
#include "fs/tree/content.h"
#include "fs/tree/link.h"
#include "fs/tree/program.h"
#include "fs/tree/view.h"

/* Makes a file with the bytes, shape and dtype of `like`, or an empty one if that is NULL. */
static int add_file(Tree *tree, Node *folder, const char *name, const Node *like, Node **out,
                    Err *err)
{
    BlobSpace space;
    Layout layout;
    if (!(*out = node_create(tree, folder->area->files, folder, name)))
        return FAIL_MEMORY(err);
    int rc = replace_bytes(tree, node_hold(*out), like ? node_bytes(like, &space) : NULL, err);
    if (rc == 0 && like && node_layout(like, &layout))
        set_layout(*out, &layout);
    if (rc == 0)
        rc = adopt_file(tree, folder, name, *out, err);
    node_release(tree, *out, 1);
    return rc;
}

static int end_making(Tree *tree, Node *folder, const char *name, int rc)
{
    if (rc < 0)
        name_park_removed(tree, folder, name);
    else
        node_changed(folder);
    return MIN(rc, 0);
}

static int make_file(Tree *tree, Node *folder, const char *name, mode_t mode, Node **out, Err *err)
{
    if (S_ISLNK(mode))
        return FAIL(err, EPERM, "a checkpoint cannot hold a symbolic link; a hard link is a tie");
    if (!S_ISREG(mode))
        return FAIL(err, EPERM, "a checkpoint cannot hold a pipe, a socket or a device");
    TRY(store_check_tensor(&tree->store, NULL, err));
    int made = folder->area->view ? view_make_again(tree, folder, name, out, err) : 0;
    return made ? made : add_file(tree, folder, name, NULL, out, err);
}

int edit_mknod(Editor *ed, Node *folder, const char *name, mode_t mode, Node **out, Err *err)
{
    Tree *tree = &ed->tree;
    TRY(check_absent(tree, folder, name, err));
    return end_making(tree, folder, name, make_file(tree, folder, name, mode, out, err));
}

int edit_create(Editor *ed, Node *folder, const char *name, Handle **out, Err *err)
{
    Node *node;
    TRY(edit_mknod(ed, folder, name, S_IFREG, &node, err));
    return edit_open(ed, node, true, out, err);
}

static int make_folder(Tree *tree, Node *folder, const char *name, Node **out, Err *err)
{
    Link *gone = folder_find_gone(folder, name, true);
    if (gone) {
        link_apply(tree, gone, ON_REFILL);
        *out = gone->node;
        return 0;
    }
    if (role_of(folder) != AREA_PARAMS)
        return FAIL(err, EPERM, "folders can be made only in params/");
    if (!name_is_scratch(folder, name))
        TRY(check_name(tree, folder, name, tree_nests(tree) ? ITEM_PREFIX : ITEM_NESTS, NULL, err));
    TRY(check_superseding(tree, folder, name, err));
    return name_add(tree, folder, name, *out = node_create(tree, folder->kind, folder, name), err);
}

int edit_mkdir(Editor *ed, Node *folder, const char *name, Node **out, Err *err)
{
    Tree *tree = &ed->tree;
    TRY(check_absent(tree, folder, name, err));
    /* A view that adds tensors adds folders too. */
    if (folder->subject && *folder->area->view->suffix) {
        if (name_is_scratch(folder->subject, name))
            return FAIL(err, EPERM, "scratch folders can be made only in params/");
        TRY(edit_mkdir(ed, folder->subject, name, out, err));
        return (*out = view_of(tree, *out, folder->area)) ? 0 : FAIL_MEMORY(err);
    }
    TRY(make_folder(tree, folder, name, out, err));
    node_changed(folder);
    return 0;
}

/* The link of a name that can be looked up. It is NULL for what a view shows of params/. */
static int find_live(Tree *tree, Node *folder, const char *name, Link **out, Err *err)
{
    Node *node;
    TRY(check_writable(tree, folder, err));
    TRY(tree_lookup(tree, folder, name, &node, err));
    *out = folder_find(folder, name);
    return 0;
}

int edit_unlink(Editor *ed, Node *folder, const char *name, Err *err)
{
    Tree *tree = &ed->tree;
    Link *link;
    TRY(find_live(tree, folder, name, &link, err));
    if (!link)
        return view_unlink(tree, folder, name, err);
    if (link->node->folder)
        return FAIL(err, EISDIR, "it is a folder");
    if (role_of(folder) == AREA_PROGRAM && !link_of_member(link))
        TRY(check_writable(tree, link->node, err));
    name_remove(tree, link);
    node_changed(folder);
    return 0;
}

/* What was moved into a new folder and removed there outlasts that folder, in the one above. Its
 * name then has a slash in it, so that its path reads the same and nothing else can have it. */
static int lift_removed(Tree *tree, Link *folder, Err *err)
{
    EACH_LINK (child, folder->node) {
        Buf name = {0};
        buf_printf(&name, "%s/%s", folder->name, child->name);
        int rc =
            name.failed ? FAIL_MEMORY(err) : link_move(tree, child, folder->folder, name.at, err);
        buf_free(&name);
        TRY(rc);
    }
    return 0;
}

int edit_rmdir(Editor *ed, Node *folder, const char *name, Err *err)
{
    Tree *tree = &ed->tree;
    Link *link;
    TRY(find_live(tree, folder, name, &link, err));
    if (!link || (role_of(folder) > AREA_META && !link_of_member(link)))
        return FAIL(err, EPERM,
                    "only the folders of params/ and meta/, and the ops and variables of a Paddle "
                    "or ONNX program, can be removed");
    if (!link->node->folder)
        return FAIL(err, ENOTDIR, "it is not a folder");
    TRY(program_fill(tree, link->node, err));
    EACH_LINK (child, link->node)
        if (name_is_live(child->state))
            return FAIL(err, ENOTEMPTY, "the folder is not empty");
    TRY(name_has_place(link->state) ? link_renew_folder(tree, link, err)
                                    : lift_removed(tree, link, err));
    name_remove(tree, link);
    node_changed(folder);
    return 0;
}

static int add_link(Tree *tree, Node *node, Node *folder, const char *name, Node **out, Err *err)
{
    if (role_of(node) != AREA_PARAMS || role_of(folder) != AREA_PARAMS || node->folder)
        return FAIL(err, EPERM, "only the files of params/ can be linked");
    Link *gone = folder_find_gone(folder, name, false);
    bool ties = format_has_ties(tree, node->tensor);
    *out = node;
    if (gone &&
        (gone->node == node || (ties && node->tensor && check_retargetable(gone, err) == 0))) {
        link_point(tree, gone, node);
        link_apply(tree, gone, ON_REFILL);
        return 0;
    }
    bool scratch = !gone && name_is_scratch(folder, name);
    if (!gone && !scratch)
        TRY(check_name(tree, folder, name, ITEM_OPEN, NULL, err));
    if (gone || !(scratch || ties))
        return add_file(tree, folder, name, node, out, err);
    TRY(scratch ? 0 : check_key_free(tree, folder, name, NULL, err));
    TRY(check_superseding(tree, folder, name, err));
    return name_add(tree, folder, name, node, err);
}

int edit_link(Editor *ed, Node *node, Node *folder, const char *name, Node **out, Err *err)
{
    Tree *tree = &ed->tree;
    TRY(check_absent(tree, folder, name, err));
    return end_making(tree, folder, name, add_link(tree, node, folder, name, out, err));
}
