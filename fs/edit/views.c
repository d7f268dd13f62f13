/* Writing through .npy and .text. A view's file holds what was written until a flush turns it into
 * its tensor's bytes. Removing or renaming one only hides it for a moment. */
#include "fs/edit/internal.h"

#include <inttypes.h>

static int import(const Node *file, const Node *subject, Layout *layout, Stage *out, Err *err)
{
    Stage *stage = file->pending ? file->pending->stage : NULL;
    ContentSpace space;
    Blob *text = node_bytes(file, &space), *old = subject ? node_values(subject, layout) : NULL;
    if (!text || (subject && !old))
        return FAIL(err, ESTALE, "its tensor was removed");
    if (stage && stage_holes(stage))
        return FAIL(err, EAGAIN,
                    "%" PRIu64
                    " of its bytes are not written yet; 'ckptfs commit' takes them as zeros",
                    stage_holes(stage));
    if (file->area == AREA_TEXT)
        return lines_import(text, old, layout->dtype, out, err);
    TRY(npy_import(text, old, layout, out, err));
    return check_size(subject ? subject->tensor : NULL, layout, out->blob.size, err);
}

/* Gives `target` the values in `file`, converted for `subject`, which is NULL for a new tensor.
 * With `strict`, they must also be fit to commit. On failure nothing has changed. */
static int pour(Editor *ed, const Node *file, const Node *subject, Node *target, bool strict,
                Err *err)
{
    Layout layout = {0};
    Stage *values = stage_new(NULL);
    const Pending *p = subject ? subject->pending : NULL;
    int rc = !values ? FAIL_MEMORY(err) : subject ? check_idle(ed, subject, NULL, true, err) : 0;
    if (rc == 0)
        rc = import(file, subject, &layout, values, err);
    if (rc == 0)
        rc = check_layout(&ed->tree, subject ? subject->tensor : NULL, &layout, err);
    if (rc == 0 && strict && subject)
        rc = check_agreement(&ed->tree, node_name(subject) ? node_name(subject)->origin : NULL,
                             &layout, p && p->cast, err);
    if (rc < 0) {
        stage_free(values);
        return rc;
    }
    TRY(replace_stage(ed, target, values, err));
    target->pending->layout = layout;
    target->pending->has_shape = true;

    node_changed(target);
    return 0;
}

/* `file` becomes the view of a tensor that has its values already, and loses any name of its own.
 */
static void install(Editor *ed, Node *file, Node *subject)
{
    Tree *tree = &ed->tree;
    Node **view = &subject->views[file->area - AREA_NPY];
    if (*view != file) {
        Node *old = *view;
        *view = node_hold(file);
        file->subject = subject;
        if (old) {
            old->subject = NULL;
            node_release(tree, old, 1);
        }
    }
    while (file->names)
        link_drop(tree, file->names);
    if (file->pending && file->writers) {
        file->pending->absorbed = true;
        file->pending->backup = false;
        set_refusal(file->pending, NULL);
    } else {
        node_settle(tree, file);
        file->version++;
    }
}

/* Gives the values in `file` to the tensor that a name in a view's folder stands for, or makes it.
 */
static int pour_by_name(Editor *ed, Node *file, Node *folder, const char *name, bool strict,
                        Node **tensor, Err *err)
{
    char stem[256];
    Link *link = view_find(folder, name, stem);
    Layout layout;
    if (!folder->subject || !folder->subject->names || folder->subject->names->removed)
        return FAIL(err, ENOENT, "its folder was removed");
    if (link && !link->removed) {
        if (link->node->folder || !node_values(link->node, &layout))
            return FAIL(err, EEXIST, "params/ has that name, for something that is not a tensor");
        link->hidden &= ~(1 << (file->area - AREA_NPY));
        return pour(ed, file, link->node, *tensor = link->node, strict, err);
    }
    if (!link)
        TRY(check_name(&ed->tree, folder->subject, stem, ITEM_OPEN, NULL, err));
    if (!(*tensor = node_new(&ed->tree, NODE_FILE, AREA_PARAMS, folder->subject->ino, stem)))
        return FAIL_MEMORY(err);
    int rc = pour(ed, file, link ? link->node : NULL, node_hold(*tensor), strict, err);
    if (rc == 0)
        rc = adopt_file(ed, folder->subject, stem, *tensor, err);
    node_release(&ed->tree, *tensor, 1);
    return rc;
}

int view_absorb(Editor *ed, Node *file, Node **tensor, Err *err)
{
    Node *target = file->subject;
    int rc = 0;
    if (file->pending->torn)
        rc = REFUSE(err, "a write to it failed");
    else if (!file->pending->absorbed)
        rc = target ? pour(ed, file, target, target, false, err)
                    : pour_by_name(ed, file, node_name(file)->folder, node_name(file)->name, false,
                                   &target, err);
    if (rc < 0) {
        set_refusal(file->pending, err->msg);
        return rc == -EPERM ? -EINVAL : rc;
    }
    install(ed, file, target);
    *tensor = target;
    return 0;
}

Node *view_restore(Editor *ed, Node *folder, const char *name)
{
    char stem[256];
    Layout layout;
    Link *link = view_find(folder, name, stem);
    if (!link || link->removed || link->scratch || link->node->folder ||
        !node_values(link->node, &layout))
        return NULL;
    link->hidden &= ~(1 << (folder->area - AREA_NPY));
    return view_of(&ed->tree, link->node, folder->area);
}

/* The file that showed there goes on as a plain one, if anyone still wants it. */
static int hide(Editor *ed, Link *link, Area area, bool wanted, Err *err)
{
    Node **view = &link->node->views[area - AREA_NPY];
    if (*view && (wanted || (*view)->handles))
        TRY(snapshot(ed, *view, err));
    if (*view) {
        if ((*view)->pending)
            (*view)->pending->absorbed = false;
        (*view)->subject = NULL;
        node_release(&ed->tree, *view, 1);
        *view = NULL;
    }
    link->hidden |= 1 << (area - AREA_NPY);
    link_note_change(&ed->tree, link);
    ed->gathering = true;
    ed->changes++;
    return 0;
}

int view_unlink(Editor *ed, Node *folder, const char *name, Err *err)
{
    char stem[256];
    Link *link = view_find(folder, name, stem);
    return link->node->folder ? FAIL(err, EISDIR, "it is a folder")
                              : hide(ed, link, folder->area, false, err);
}

static int keep_as_scratch(Editor *ed, Node *file, Link *own, Node *folder, const char *name,
                           Err *err)
{
    Link *over = folder_find(folder, name);
    if (over)
        discard_link(ed, over);
    if (own)
        TRY(link_move(&ed->tree, own, folder, name, err));
    else if (!(own = link_add(&ed->tree, folder, name, file)))
        return FAIL_MEMORY(err);
    own->scratch = true;
    link_note_change(&ed->tree, own);
    return 0;
}

int view_rename(Editor *ed, Node *folder, const char *name, Node *to_folder, const char *to_name,
                Err *err)
{
    char stem[256];
    Node *file, *tensor = NULL;
    TRY(tree_lookup(&ed->tree, folder, name, &file, err));
    Link *own = folder_find(folder, name), *shown = own ? NULL : view_find(folder, name, stem),
         *target = view_find(to_folder, to_name, stem);
    if (file->folder)
        return FAIL(err, EPERM, "folders are renamed in params/");
    if ((own && own == folder_find(to_folder, to_name)) ||
        (shown && target && shown->node == target->node))
        return 0;
    bool over_tensor = target && !target->removed && !target->scratch;
    if (over_tensor || (own && !name_is_scratch(to_folder, to_name))) {
        int rc = pour_by_name(ed, file, to_folder, to_name, true, &tensor, err);
        TRY(rc == -EAGAIN ? -EINVAL : rc);
    }
    node_hold(file);
    int rc = shown ? hide(ed, shown, folder->area, !tensor, err) : 0;
    Link *over = tensor ? folder_find(to_folder, to_name) : NULL;
    if (over)
        discard_link(ed, over);
    if (rc == 0 && tensor)
        install(ed, file, tensor);
    else if (rc == 0)
        rc = keep_as_scratch(ed, file, own, to_folder, to_name, err);
    node_release(&ed->tree, file, 1);
    return rc == 0 && tensor ? settle_file(ed, tensor, err) : rc;
}
