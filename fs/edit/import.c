#include "fs/edit/import.h"

#include "core/model/unpacking.h"
#include "fs/edit/agree.h"
#include "fs/edit/places.h"
#include "fs/edit/rules.h"
#include "fs/edit/staging.h"
#include "fs/tree/content.h"
#include "fs/tree/link.h"
#include "fs/tree/view.h"

#include <inttypes.h>

typedef struct {
    Tree *tree;
    const Node *file;
    const Node *old;   /* the tensor whose dtype the values get, or NULL for a new one */
    const Link *place; /* NULL, or the name with whose declarations they must agree */
} Import;

/* Called without the lock. */
static int convert(const Import *im, Layout *layout, Stage *out, Err *err)
{
    const Stage *stage = content_stage(im->file);
    const Tensor *tensor = im->old ? im->old->tensor : NULL;
    BlobSpace space;
    Blob *text = node_bytes(im->file, &space), *old = im->old ? node_values(im->old, layout) : NULL;
    if (content_state(im->file) == CONTENT_TORN)
        return REFUSE(err, "a write to it failed; write all of it again");
    if (!text || (im->old && !old))
        return FAIL(err, ESTALE, "its tensor was removed");
    if (old && tensor_check_values(tensor, layout->dtype, err) < 0)
        return -EINVAL;
    if (stage && stage_holes(stage))
        return FAIL(err, EAGAIN,
                    "%" PRIu64
                    " of its bytes are not written yet; 'ckptfs commit' takes them as zeros",
                    stage_holes(stage));
    TRY(im->file->area->view->import(text, old, layout, out, err));
    TRY(check_size(tensor, layout, out->blob.size, err));
    TRY(check_layout(im->tree, tensor, layout, err));
    return check_agreement(im->tree, im->place, layout, im->old && content_is_cast(im->old), err);
}

static int import_into(const Import *im, Node *target, Err *err)
{
    Layout layout = {0};
    if (im->file->content)
        change_renew(im->tree, &im->file->content->change);
    if (im->old)
        TRY(check_idle(im->tree, im->old, NULL, true, err));
    Stage *values = stage_new(NULL);
    int rc = values ? UNLOCKED(im->tree, convert(im, &layout, values, err)) : FAIL_MEMORY(err);
    if (rc < 0) {
        trash_add(im->tree, values);
        return rc;
    }
    TRY(content_set_stage(im->tree, target, values, ON_REPLACE, err));
    set_layout(target, &layout);
    node_changed(target);
    return 0;
}

static int import_as_new(Import *im, Node *folder, const char *name, Node **tensor, Err *err)
{
    Layout layout;
    const Link *gone = folder_find_gone(folder, name, false);
    if (!gone)
        TRY(check_name(im->tree, folder, name, ITEM_OPEN, NULL, err));
    im->old = gone && node_values(gone->node, &layout) ? gone->node : NULL;
    if (!(*tensor = node_create(im->tree, folder->area->files, folder, name)))
        return FAIL_MEMORY(err);
    int rc = import_into(im, node_hold(*tensor), err);
    if (rc == 0)
        rc = adopt_file(im->tree, folder, name, *tensor, err);
    node_release(im->tree, *tensor, 1);
    return rc;
}

static int import_named(Import *im, Node *folder, const char *name, bool strict, Node **tensor,
                        Err *err)
{
    char stem[NAME_ROOM];
    const Link *above = folder->subject ? folder->subject->names : NULL;
    if (!above || !name_is_live(above->state))
        return FAIL(err, ENOENT, "its folder was removed");
    const Link *shown = view_find(folder, name);
    if (shown && !shown->node->folder) {
        im->old = *tensor = shown->node;
        im->place = strict ? shown : NULL;
        TRY(import_into(im, *tensor, err));
    } else if (shown || !view_stem(folder, name, stem) || folder_find(folder->subject, stem)) {
        return FAIL(err, EEXIST, "params/ has that name, for something that is not a tensor");
    } else if (name_is_scratch(folder->subject, stem) &&
               !folder_find_gone(folder->subject, stem, false)) {
        return REFUSE(err, "'%s' is a scratch name, which a tensor cannot be given", stem);
    } else {
        TRY(import_as_new(im, folder->subject, stem, tensor, err));
    }
    unhide(im->tree, folder, name);
    return 0;
}

int import_by_name(Tree *tree, Node *file, Node *folder, const char *name, Node **tensor, Err *err)
{
    return import_named(&(Import){.tree = tree, .file = file}, folder, name, true, tensor, err);
}

void become_view(Tree *tree, Node *file, Node *tensor)
{
    Node *old = node_view(tensor, file->area);
    if (old != file) {
        if (old)
            view_detach(tree, old);
        view_attach(file, tensor);
    }
    while (file->names)
        link_drop(tree, file->names);
    if (file->content && file->writers) {
        content_advance(tree, file, ON_IMPORT);
        file->content->making = MADE_BY_WRITING;
    } else {
        content_discard(tree, file);
        file->version++;
    }
}

int import_flushed(Tree *tree, Node *file, Node **tensor, Err *err)
{
    Import im = {.tree = tree, .file = file, .old = file->subject};
    const Link *own = node_name(file);
    Node *target = file->subject;
    int rc = 0;
    if (own)
        rc = import_named(&im, own->folder, own->name, false, &target, err);
    else if (content_state(file) != CONTENT_IMPORTED)
        rc = import_into(&im, target, err);
    if (rc < 0) {
        change_refuse(tree, &file->content->change, err->msg);
        return rc == -EPERM ? -EINVAL : rc;
    }
    become_view(tree, file, target);
    *tensor = target;
    return 0;
}

void unhide(Tree *tree, Node *folder, const char *name)
{
    Link *hiding = folder_find_gone(folder, name, false);
    if (hiding)
        link_drop(tree, hiding);
}
