#include "core/format/torch/mobile.h"
#include "core/format/torch/types.h"
#include "core/model/strides.h"

enum { DATA_ALIGNMENT = 64 };

typedef struct {
    Buf head; /* everything but the storages' bytes */
    Map index_of;
    VEC(const Storage *) storages;
} Builder;

static size_t field(size_t table, size_t number)
{
    return table + 4 * number;
}

/* Returns the slot that must point to what is tagged. */
static size_t put_tag(Buf *out, size_t slot, unsigned tag)
{
    size_t value = flat_put_table(out, slot, 2, tag == TAG_NONE ? 3 : 0);
    flat_set(out, value, tag);
    return field(value, 1);
}

static int put_ints(Buf *out, size_t slot, const int64_t *ints, size_t n, Err *err)
{
    size_t vector = flat_put_vector(out, slot, n);
    for (size_t i = 0; i < n; i++) {
        if (ints[i] > INT32_MAX)
            return REFUSE(err,
                          "a flatbuffer cannot hold a tensor with a dimension or a stride above %d",
                          INT32_MAX);
        flat_set(out, field(vector, i), (uint64_t)ints[i]);
    }
    return 0;
}

static int put_tensor(Builder *b, size_t slot, const Tensor *tensor, Err *err)
{
    Buf *out = &b->head;
    const Tensor *base = tensor_base(tensor);
    int64_t strides[MOST_DIMENSIONS];
    size_t **index = (size_t **)map_slot(out->arena, &b->index_of,
                                         (Str){(const char *)&tensor->storage, sizeof(Storage *)});
    if (!*index) {
        *index = arena_copy(out->arena, &b->storages.n, sizeof(size_t));
        PUSH(out->arena, &b->storages, tensor->storage);
    }
    size_t table = flat_put_table(out, slot, TENSOR_QUANTIZER, 0);
    flat_set(out, field(table, TENSOR_STORAGE), **index);
    flat_set(out, field(table, TENSOR_TYPE), (uint64_t)torch_type(tensor->dtype)->scalar_type);
    flat_set(out, field(table, TENSOR_OFFSET), tensor->offset / dtype_width(tensor->dtype));
    flat_set(out, field(table, TENSOR_GRAD),
             base && base->own && dtypes[tensor->dtype].class >= CLASS_FLOAT);
    tensor_strides(tensor, strides);
    TRY(put_ints(out, field(table, TENSOR_SIZES), tensor->shape.dim, tensor->shape.rank, err));
    return put_ints(out, field(table, TENSOR_STRIDES), strides, tensor->shape.rank, err);
}

static int put_values(Builder *b, size_t module, const Item *root, Err *err)
{
    Buf *out = &b->head;
    size_t n = 0, i = 0;
    EACH_CHILD (item, root)
        n++;
    /* The loader makes values in order, so those that a container holds must come before it. */
    size_t dict_index = 1 + 2 * n, count = dict_index + 2;
    size_t values = flat_put_vector(out, field(module, MODULE_VALUES), count);
    flat_set(out, field(module, MODULE_STATE), dict_index + 1);
    flat_set(out, field(module, MODULE_MOBILE_VALUES), count);
    put_tag(out, values, TAG_NONE);

    size_t object = flat_put_table(out, put_tag(out, field(values, dict_index + 1), TAG_OBJECT),
                                   OBJECT_FIELDS, 0);
    flat_set(out, flat_put_vector(out, field(object, OBJECT_ATTRS), 1), dict_index);
    size_t dict =
        flat_put_table(out, put_tag(out, field(values, dict_index), TAG_DICT), DICT_FIELDS, 0);
    size_t keys = flat_put_vector(out, field(dict, DICT_KEYS), n),
           tensors = flat_put_vector(out, field(dict, DICT_VALUES), n);
    flat_put_string(out, field(dict, DICT_TYPE), str("Dict[str, Tensor]"));
    EACH_CHILD (item, root) {
        flat_set(out, field(keys, i), 1 + 2 * i);
        flat_set(out, field(tensors, i), 2 + 2 * i);
        flat_put_string(
            out, flat_put_table(out, put_tag(out, field(values, 1 + 2 * i), TAG_STRING), 1, 0),
            item->key);
        TRY(put_tensor(b, put_tag(out, field(values, 2 + 2 * i), TAG_TENSOR), item->tensor, err));
        i++;
    }
    return 0;
}

static int put_storages(Builder *b, size_t module, const Draft *draft, Rope *file, Err *err)
{
    Buf *out = &b->head;
    size_t vector = flat_put_vector(out, field(module, MODULE_STORAGES), b->storages.n);
    size_t *slots = NEW_ARRAY(out->arena, size_t, b->storages.n);
    flat_set(out, field(module, MODULE_STORAGE_COUNT), b->storages.n);
    for (size_t i = 0; i < b->storages.n; i++)
        slots[i] = flat_put_table(out, field(vector, i), 1, 0);
    rope_add(file, blob_whole(blob_memory(out->arena, buf_view(out))));
    for (size_t i = 0; i < b->storages.n; i++) {
        Blob *content = draft_storage(draft, b->storages.at[i]);
        rope_add(file, (Span){blob_zeros(), 0, -(file->blob.size + 4) % DATA_ALIGNMENT});
        flat_set(out, slots[i], file->blob.size - slots[i]);
        rope_le(file, content->size, 4);
        rope_add(file, blob_whole(content));
    }
    rope_add(file, (Span){blob_zeros(), 0, -file->blob.size % DATA_ALIGNMENT});
    return file->blob.size < INT32_MAX ? 0 : REFUSE(err, "a flatbuffer cannot hold 2 GiB or more");
}

int mobile_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    static const unsigned empty[] = {MODULE_EXTRA_FILES, MODULE_METHODS, MODULE_SOURCES,
                                     MODULE_CONSTANTS};
    const Mobile *mobile = part->own;
    Builder b = {.head.arena = plan->arena};
    Buf *out = &b.head;
    Rope *file = rope_new(plan->arena);
    if (!mobile->rebuildable)
        return REFUSE(err, "in a flatbuffer module, only the values of tensors can change");
    buf_add(out, "\0\0\0\0PTMF", 8);
    size_t module = flat_put_table(out, 0, MODULE_FIELDS, 0);
    flat_set(out, field(module, MODULE_VERSION), mobile->version);
    flat_set(out, field(module, MODULE_OPERATOR_VERSION), mobile->operator_version);
    for (size_t i = 0; i < COUNT(empty); i++)
        flat_put_vector(out, field(module, empty[i]), 0);
    size_t type =
        flat_put_table(out, flat_put_vector(out, field(module, MODULE_TYPES), 1), TYPE_FIELDS, 0);
    flat_set(out, field(type, TYPE_KIND), KIND_WITH_ATTRS);
    flat_put_string(out, field(type, TYPE_NAME), str(SAVED_PARAMETERS));
    flat_put_string(out, flat_put_vector(out, field(type, TYPE_ATTR_NAMES), 1), str("data"));
    TRY(put_values(&b, module, draft->root, err));
    TRY(put_storages(&b, module, draft, file, err));
    plan_put(plan, part->source, &file->blob);
    return 0;
}
