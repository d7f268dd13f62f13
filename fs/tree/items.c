#include "fs/tree/items.h"

#include "fs/tree/file.h"
#include "fs/tree/folder.h"

static Blob *tensor_bytes(const Node *file, BlobSpace *space)
{
    return file->tensor ? file->tensor->bytes : NULL;
}

static int print_value(Tree *tree, Node *file, Buf *out, Err *err)
{
    if (file->field)
        value_print(out, &file->field->value);
    return 0;
}

static int value_size(Tree *tree, Node *file, uint64_t *size, Err *err)
{
    return size_of_text(tree, file, file->version, size, err);
}

static const NodeKind item_folder = {
    .lookup = folder_lookup, .list = folder_list, .mode = S_IFDIR | 0755};
static const NodeKind tensor_file = {
    .size = size_of_bytes, .bytes = tensor_bytes, .mode = S_IFREG | 0644};
const NodeKind value_file = {.size = value_size, .print = print_value, .mode = S_IFREG | 0644};

const Area area_params = {"params", AREA_PARAMS, &item_folder, &tensor_file, NULL};
const Area area_meta = {"meta", AREA_META, &item_folder, &value_file, NULL};
