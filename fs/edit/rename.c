#include "fs/edit/rename.h"

#include "fs/edit/commit.h"
#include "fs/edit/exchange.h"
#include "fs/edit/keys.h"
#include "fs/edit/names.h"
#include "fs/edit/places.h"
#include "fs/edit/replace.h"
#include "fs/edit/rules.h"
#include "fs/edit/staging.h"
#include "fs/edit/view_names.h"
#include "fs/tree/content.h"
#include "fs/tree/folder.h"
#include "fs/tree/link.h"

#include <stdio.h>

typedef struct {
    Editor *ed;
    Tree *tree;
    Link *from;
    Node *folder; /* where it goes */
    const char *name;
    Link *over; /* the live link of that name, or for a file one that is gone; or NULL */
} Rename;

/* The link whose place the renamed file brings along: its own, or one that it left for a scratch
 * name. NULL if it has none. */
static Link *own_place(const Rename *r)
{
    if (r->from->state == NAME_SCRATCH)
        return node_name_in(r->from->node, NAME_PARKED);
    return name_has_place(r->from->state) ? r->from : NULL;
}

static int rename_folder(Rename *r, Err *err)
{
    bool scratch = r->from->state == NAME_SCRATCH;
    if (scratch != name_is_scratch(r->folder, r->name) &&
        !is_stored_name(r->tree, r->from, r->folder, r->name))
        return FAIL(err, scratch ? EXDEV : EPERM,
                    "a folder cannot change between a scratch name and a real one");
    TRY(check_move(r->tree, r->from, r->folder, r->name, err));
    if (r->over && !r->over->node->folder)
        return FAIL(err, ENOTDIR, "a file has that name");
    TRY(check_superseding(r->tree, r->folder, r->name, err));
    if (r->over && name_has_place(r->over->state))
        TRY(check_removable(r->tree, r->over, err));
    if (r->over)
        TRY(edit_rmdir(r->ed, r->folder, r->name, err));
    TRY(link_rename(r->tree, r->from, r->folder, r->name, err));
    link_apply(r->tree, r->from, scratch ? ON_MOVE_TO_SCRATCH : ON_MOVE);
    return 0;
}

/* The file stays in the checkpoint under its old name, until something takes its place there. */
static int park(Rename *r, Err *err)
{
    TRY(name_add(r->tree, r->folder, r->name, r->from->node, err));
    link_apply(r->tree, r->from, ON_PARK);
    return 0;
}

static int move_file(Rename *r, Err *err)
{
    Link *place = own_place(r), *link = place ? place : r->from;
    bool scratch =
        name_is_scratch(r->folder, r->name) && !is_stored_name(r->tree, link, r->folder, r->name);
    if (scratch && place == r->from)
        return park(r, err);
    if (scratch) {
        TRY(link_move(r->tree, r->from, r->folder, r->name, err));
        link_apply(r->tree, r->from, ON_MOVE_TO_SCRATCH);
        return 0;
    }
    TRY(check_move(r->tree, link, r->folder, r->name, err));
    TRY(link_move(r->tree, link, r->folder, r->name, err));
    link_apply(r->tree, link, link == r->from ? ON_MOVE : ON_REFILL);
    if (link != r->from)
        link_drop(r->tree, r->from);
    return 0;
}

static int rename_to_free_name(Rename *r, Err *err)
{
    TRY(check_superseding(r->tree, r->folder, r->name, err));
    TRY(move_file(r, err));
    if (r->over)
        name_remove(r->tree, r->over);
    return 0;
}

/* A plain file becomes what it is renamed over. */
static int replace_content(Rename *r, Err *err)
{
    Node *file = r->from->node;
    TRY(check_as_content(r->tree, file, r->over, err));
    TRY(take_place(r->tree, r->over, file, err));
    name_vacate(r->tree, r->from);
    return commit_file(r->ed, file, err);
}

/* A value cannot bring its type along. It leaves that behind in its place, and goes on as a plain
 * file with its text. */
static int replace_value(Rename *r, Err *err)
{
    Tree *tree = r->tree;
    Node *file = r->from->node;
    Link *place = own_place(r);
    bool had_content = file->content;
    TRY(need_stage(tree, file, err));
    Node *left_behind = node_create(tree, file->kind, r->from->folder, r->from->name);
    int rc = left_behind ? check_as_content(tree, file, r->over, err) : FAIL_MEMORY(err);
    const Field *field = file->field;
    if (rc == 0)
        rc = take_place(tree, r->over, file, err);
    if (rc < 0) {
        if (left_behind)
            node_release(tree, node_hold(left_behind), 1);
        if (!had_content)
            content_discard(tree, file);
        return rc;
    }
    left_behind->field = field;
    link_point(tree, place, left_behind);
    link_apply(tree, place, ON_VACATE);
    if (place != r->from)
        link_drop(tree, r->from);
    return commit_file(r->ed, file, err);
}

/* The name keeps its place, and names the other tensor from now on. */
static int replace_tensor(Rename *r, Err *err)
{
    const Link *place = own_place(r);
    TRY(check_as_tensor(r->tree, r->from->node, r->over, err));
    if (place)
        TRY(check_removable(r->tree, place, err));
    link_point(r->tree, r->over, r->from->node);
    link_apply(r->tree, r->over, name_is_gone(r->over->state) ? ON_REFILL : ON_MOVE);
    name_vacate(r->tree, r->from);
    return commit_name(r->ed, r->over, err);
}

static int rename_file(Rename *r, Err *err)
{
    const Node *file = r->from->node;
    Layout layout;
    if (!r->over && !(r->over = folder_find_gone(r->folder, r->name, false)))
        return rename_to_free_name(r, err);
    const Link *over = r->over;
    if (over->node->folder)
        return FAIL(err, EISDIR, "a folder has that name");
    if (over->node == file) {
        if (name_is_gone(over->state)) {
            link_apply(r->tree, r->over, ON_REFILL);
            name_vacate(r->tree, r->from);
        }
        return 0;
    }
    bool is_new_tensor = over->state == NAME_NEW && node_layout(over->node, &layout);
    if (node_is_plain(file) && (name_has_place(over->state) || is_new_tensor))
        return replace_content(r, err);
    if (name_has_place(over->state))
        return file->field ? replace_value(r, err) : replace_tensor(r, err);
    return rename_to_free_name(r, err);
}

/* In program/, only a variable's folder or a writable file can be renamed, the file so that it can
 * be replaced. */
static int check_in_program(const Tree *tree, const Link *link, Err *err)
{
    if (role_of(link->node) != AREA_PROGRAM)
        return 0;
    return link->node->folder ? check_removable(tree, link, err)
                              : check_writable(tree, link->node, err);
}

static int rename_link(Rename *r, unsigned flags, Err *err)
{
    if (r->over == r->from)
        return 0;
    TRY(check_in_program(r->tree, r->from, err));
    if (r->over && !r->over->node->folder)
        TRY(check_in_program(r->tree, r->over, err));
    if (!name_is_scratch(r->folder, r->name))
        TRY(check_key_free(r->tree, r->folder, r->name, r->from, err));
    if (flags & RENAME_EXCHANGE)
        return exchange(r->ed, r->from, r->over, err);
    return r->from->node->folder ? rename_folder(r, err) : rename_file(r, err);
}

int edit_rename(Editor *ed, Node *folder, const char *name, Node *to_folder, const char *to_name,
                unsigned flags, Err *err)
{
    Tree *tree = &ed->tree;
    Node *node;
    if (flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE))
        return REFUSE(err, "a checkpoint cannot hold a whiteout");
    TRY(check_writable(tree, folder, err));
    TRY(tree_lookup(tree, folder, name, &node, err));
    int absent = check_absent(tree, to_folder, to_name, err);
    TRY(absent == -EEXIST && !(flags & RENAME_NOREPLACE) ? 0 : absent);
    if (absent == 0 && (flags & RENAME_EXCHANGE))
        return FAIL(err, ENOENT, "no such file");
    if (folder->area != to_folder->area)
        return FAIL(err, EXDEV, "it must be copied to get there");
    if (folder->area->view && (flags & RENAME_EXCHANGE))
        return REFUSE(err, "two names in a view cannot be exchanged; exchange them in params/");
    Rename r = {ed,        tree,    folder_find(folder, name),
                to_folder, to_name, folder_find(to_folder, to_name)};
    /* A commit may drop either folder. */
    node_hold(folder);
    node_hold(to_folder);
    int rc = folder->area->view ? view_rename(ed, folder, name, to_folder, to_name, err)
                                : rename_link(&r, flags, err);
    if (rc == 0) {
        node_changed(folder);
        node_changed(to_folder);
    }
    node_release(tree, folder, 1);
    node_release(tree, to_folder, 1);
    /* The key is taken at another path. To mv, EEXIST would mean that a file is at this one, and
     * mv -n would exit with 0. */
    return rc == -EEXIST ? -EPERM : rc;
}
