#include "core/format/torch/rank_file.h"

#include "core/format/torch/archive.h"

int rank_open(Spread *spread, Arena *scratch, const char *folder, const char *name,
              RankArchive *out, Err *err)
{
    Model *outer = spread->model;
    Source *file;
    TRY(spread_open(spread, folder, str(name), false, &file, err));
    Model *model = format_new_inner(&outer->arena, outer);
    Part *part = model_add_part(model, &format_torch_zip, file);
    *out = (RankArchive){.holder = {.file = file, .len = file->blob.size, .model = model},
                         .name = name};
    model->main = file->path;
    int rc = archive_open(model, part, scratch, &out->pickle, err);
    if (rc < 0)
        return FAIL_WITHIN(err, rc == -ENOEXEC ? -EBADMSG : rc, "'%s'", name);
    out->walk = torch_walk(model, part, &out->pickle, &((Archive *)part->own)->scope);
    PUSH(&outer->arena, &spread->files, out->holder);
    return 0;
}

int rank_item(RankArchive *rank, Item *folder, Str key, Pk *node, Item **out, Err *err)
{
    return walk_slot(&rank->walk, folder, key, (Slot){PK_TUPLE_OF(&rank->pickle, node), 0}, out,
                     err);
}

int rank_tensor(RankArchive *rank, Pk *node, const Tensor **out, Err *err)
{
    Item *item = NULL;
    TRY(node ? rank_item(rank, rank->holder.model->root, str("tensor"), node, &item, err) : 0);
    *out = item && item->kind == ITEM_TENSOR ? item->tensor : NULL;
    if (item)
        item_detach(item);
    return 0;
}
