#include "core/format/gguf/write.h"

#include "core/format/gguf/rules.h"
#include "core/model/strides.h"

#define TENSOR_COUNT_KEY SPLIT "tensors.count"

/* A file as it is to become. */
typedef struct {
    Arena *arena;
    const Draft *draft;  /* NULL for a file that is made from nothing */
    const GgufFile *old; /* the file whose style it has, and whose place it may take */
    GgufFile file;
    size_t unmoved; /* how many of its tensors are the old file's, in their own places */
} Builder;

static Builder builder(Arena *arena, const Draft *draft, const GgufFile *old)
{
    return (Builder){.arena = arena, .draft = draft, .old = old, .file.style = old->style};
}

static bool is_edited(const Item *item)
{
    return !item->origin || item->field != item->origin->field;
}

/* Takes the values in a folder as keys, and with `whole` leaves out the keys that join a split
 * model's files. */
static int take_keys(Builder *b, const Item *folder, const Part *part, bool whole, Err *err)
{
    VEC(size_t) changed = {0};
    EACH_CHILD (item, folder) {
        if (item->kind != ITEM_VALUE || item->part != part ||
            (whole && item->origin && str_starts(item->key, SPLIT)))
            continue;
        GgufKey key = {item->key, item->field->value, {0}};
        if (!is_edited(item))
            key.stored = ((GgufKey *)item->own)->stored;
        if (is_edited(item) || !str_eq(item->key, item->origin->key))
            PUSH(b->arena, &changed, b->file.keys.n);
        PUSH(b->arena, &b->file.keys, key);
    }
    for (size_t i = 0; i < changed.n; i++) {
        const GgufKey *key = &b->file.keys.at[changed.at[i]];
        const Value *was = str_starts(key->name, SPLIT) || str_is(key->name, ALIGNMENT_KEY)
                               ? NULL
                               : gguf_value(b->old, arena_str(b->arena, key->name).at);
        bool had_its_type = was && value_types_eq(was, &key->value);
        TRY(had_its_type ? 0 : gguf_check_key(&b->file, key, err));
    }
    return gguf_check_vocabulary(b->arena, &b->file, b->old, err);
}

/* Swapping the bytes of elements is its own reverse. */
static Blob *as_stored(const Builder *b, const Tensor *tensor)
{
    Blob *bytes = b->draft ? draft_bytes(b->draft, tensor) : tensor->bytes;
    if (!b->file.style.big_endian || (tensor->flags & TENSOR_UNCLEAR))
        return bytes;
    if (tensor->storage->part)
        return blob_slice(b->arena, (Span){draft_storage(b->draft, tensor->storage), tensor->offset,
                                           tensor->extent});
    Tensor swapped = {.dtype = tensor->dtype,
                      .shape = tensor->shape,
                      .extent = bytes->size,
                      .flags = TENSOR_SWAPPED};
    return tensor_over(b->arena, &swapped, bytes);
}

static int take_tensor(Builder *b, const Item *item, Err *err)
{
    const Tensor *tensor = item->tensor;
    GgufTensor entry = {.type = (uint32_t)ggml_type(tensor->dtype), .shape = tensor->shape};
    if (tensor->storage->part)
        entry = *(GgufTensor *)tensor->own;
    else if (b->file.style.big_endian &&
             (dtype_has_blocks(tensor->dtype) || tensor->dtype == DT_BFLOAT16))
        return REFUSE(err,
                      "the writers of big-endian files disagree on the byte order of %s, so '%.*s' "
                      "cannot have that type",
                      dtype_name(tensor->dtype), STR_ARG(item->key));
    if (item->origin && item->origin->tensor == tensor) {
        entry.offset = ((GgufTensor *)item->own)->offset;
        b->unmoved += ((GgufTensor *)item->own)->file == b->old;
    }
    entry.name = item->key;
    entry.extent.bytes = blob_whole(as_stored(b, tensor));
    PUSH(b->arena, &b->file.tensors, entry);
    return 0;
}

/* Where the bytes that follow the old file's last tensor and its padding start. */
static uint64_t end_of_data(const GgufFile *file)
{
    uint64_t end = file->end;
    EACH (const GgufTensor, tensor, file->tensors)
        end = MAX(end, tensor->extent.bytes.off + tensor->extent.bytes.len);
    return gguf_padded(file, end);
}

static void add_padding(Rope *rope, const GgufFile *file)
{
    rope_add(rope, (Span){blob_zeros(), 0, gguf_padded(file, rope->blob.size) - rope->blob.size});
}

/* Data that keeps its layout is kept whole, with whatever lies between the tensors. Otherwise it is
 * laid out as llama.cpp demands: in the table's order, with no gaps. */
static int build(Builder *b, Blob **out, Err *err)
{
    GgufFile *file = &b->file;
    const GgufFile *old = b->old;
    Blob *was = old->source ? &old->source->blob : NULL;
    Buf header = {.arena = b->arena};
    uint64_t end = 0;
    if (gguf_find_alignment(file, err) < 0)
        return -EINVAL;
    bool kept = was && file->alignment == old->alignment && b->unmoved == old->tensors.n &&
                b->unmoved == file->tensors.n;
    for (size_t i = 0; !kept && i < file->tensors.n; i++) {
        file->tensors.at[i].offset = end;
        end += gguf_padded(file, file->tensors.at[i].extent.bytes.len);
    }
    TRY(gguf_write_header(&header, file, err));
    Rope *rope = rope_new(b->arena);
    rope_add(rope, blob_whole(blob_memory(b->arena, buf_view(&header))));
    *out = &rope->blob;
    if (kept && header.n == old->end) {
        extents_patch(rope, old->extents, was, old->end, b->draft);
        return 0;
    }
    /* A file with no tensors may end with its header. */
    if (!kept || file->tensors.n || was->size > old->end)
        add_padding(rope, file);
    for (size_t i = 0; !kept && i < file->tensors.n; i++) {
        rope_add(rope, file->tensors.at[i].extent.bytes);
        add_padding(rope, file);
    }
    if (was)
        extents_patch(rope, kept ? old->extents : (Extents){0}, was,
                      kept ? gguf_padded(old, old->end) : end_of_data(old), b->draft);
    return 0;
}

/* Every file of a split model counts the tensors of them all. */
static void recount(Builder *b, int64_t added)
{
    EACH (GgufKey, key, b->file.keys) {
        if (added && str_is(key->name, TENSOR_COUNT_KEY) && key->value.type == VALUE_INT64) {
            key->value.integer += added;
            key->stored.blob = NULL;
        }
    }
}

static bool is_tensor_of(const Item *item, const Part *part)
{
    return item->kind == ITEM_TENSOR && item->part == part;
}

/* A new tensor joins the last file. */
int gguf_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    const GgufFiles *files = part->own;
    Builder *builders = NEW_ARRAY(plan->arena, Builder, files->n);
    int64_t added = 0;
    for (size_t i = 0; i < files->n; i++) {
        builders[i] = builder(plan->arena, draft, &files->at[i]);
        added -= (int64_t)files->at[i].tensors.n;
        for (size_t k = 0; i && k < files->at[i].keys.n; k++)
            PUSH(plan->arena, &builders[i].file.keys, files->at[i].keys.at[k]);
    }
    TRY(take_keys(builders, draft->root, part, false, err));
    EACH_CHILD (item, draft->root) {
        if (!is_tensor_of(item, part))
            continue;
        size_t index =
            item->origin ? (size_t)(((GgufTensor *)item->own)->file - files->at) : files->n - 1;
        TRY(take_tensor(&builders[index], item, err));
        added++;
    }
    for (size_t i = 0; i < files->n; i++) {
        Blob *content;
        recount(&builders[i], added);
        TRY(build(&builders[i], &content, err));
        plan_put(plan, files->at[i].source, content);
    }
    return 0;
}

int gguf_copy(const Part *part, const Draft *draft, Blob **out, Err *err)
{
    const GgufFiles *files = part->own;
    Builder b = builder(draft->arena, draft, files->at);
    TRY(take_keys(&b, draft->root, part, gguf_integer(files->at, SPLIT "count") > 1, err));
    EACH_CHILD (item, draft->root)
        TRY(is_tensor_of(item, part) ? take_tensor(&b, item, err) : 0);
    recount(&b, (int64_t)b.file.tensors.n - (int64_t)files->at[0].tensors.n);
    return build(&b, out, err);
}

int gguf_create(Export *export, Blob **out, Err *err)
{
    Builder b = builder(export->arena, NULL, &(GgufFile){.style.version = 3});
    EACH_CHILD (item, export->root)
        TRY(item->kind == ITEM_TENSOR ? take_tensor(&b, item, err)
                                      : take_keys(&b, item, NULL, false, err));
    PUSH(export->arena, &export->remarks,
         "ckptfs is no model converter: the tensors keep their names and layouts, and llama.cpp "
         "runs only a model that has its names, an architecture's keys and a tokenizer");
    return build(&b, out, err);
}
