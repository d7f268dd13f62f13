#include "fs/edit/replace.h"

#include "fs/edit/agree.h"
#include "fs/edit/field.h"
#include "fs/edit/rules.h"
#include "fs/tree/content.h"

int check_as_content(const Tree *tree, const Node *file, const Link *link, Err *err)
{
    const Node *old = link->node;
    Stage *stage = content_stage(file);
    Layout layout, own;
    if (content_state(file) == CONTENT_TORN)
        return REFUSE(err, "a write to it failed; write all of it again");
    if (old->field)
        return check_field(tree, old, stage, err) < 0 ? -EINVAL : 0;
    node_layout(old, &layout);
    node_layout(file, &own);
    DType dtype = own.dtype ? own.dtype : layout.dtype;
    layout = file->content->has_shape ? own : layout;
    layout.dtype = dtype;
    TRY(check_size(old->tensor, &layout, stage->blob.size, err));
    TRY(check_layout(tree, old->tensor, &layout, err));
    return check_agreement(tree, link, &layout, !own.dtype && content_is_cast(old), err);
}

int check_as_tensor(const Tree *tree, const Node *file, const Link *link, Err *err)
{
    BlobSpace space;
    Layout layout;
    TRY(check_retargetable(link, err));
    if (!node_layout(file, &layout))
        return REFUSE(err, "it has no shape and dtype; set user.shape and user.dtype first");
    TRY(check_size(file->tensor, &layout, node_bytes(file, &space)->size, err));
    return check_agreement(tree, link, &layout, content_is_cast(file), err);
}
