/* GGUF, the format of llama.cpp: typed keys and tensors, in one file or in a split model's several.
 * Each of those is a whole GGUF file, and only its name leads to the others. */
#include "core/base/path.h"
#include "core/format/gguf/rules.h"
#include "core/format/gguf/write.h"
#include "core/format/numbered.h"

#include <inttypes.h>

static const char *sibling(Arena *arena, const char *path, const ShardName *name,
                           unsigned long number)
{
    return path_join(arena, path_folder(arena, path),
                     arena_printf(arena, "%.*s%0*lu%s", STR_ARG(name->before), name->width, number,
                                  name->after.at));
}

/* A later file of a split model has only the few keys that say so, which lie within the head. */
static int probe(Probe *probe, Err *err)
{
    ShardName name;
    if (!probe->blob || !str_starts(probe->head, GGUF_MAGIC))
        return 0;
    if (shard_name_parse(path_name(probe->path), &name) && name.number > 1 &&
        memmem(probe->head.at, probe->head.n, SPLIT "no", strlen(SPLIT "no"))) {
        const char *first = sibling(probe->disk->arena, probe->path, &name, 1);
        probe->main = disk_has_file(probe->disk, first) ? first : probe->main;
    }
    return probe->minor = true;
}

static void add_keys(Model *model, Part *part, const GgufFile *file)
{
    bool left_over = gguf_integer(file, SPLIT "count") <= 1;
    EACH (GgufKey, key, file->keys) {
        Item *item = model_add_value(model, part, model->root, key->name, key->value);
        bool free = !str_starts(key->name, SPLIT),
             untyped = key->value.type == VALUE_LIST && !key->value.element && !key->value.list.n;
        item->flags = ITEM_ABOUT | (free || left_over ? ITEM_FREE : 0);
        item->field->writable = free && !untyped;
        item->field->typed = true;
        item->field->incidental = !free;
        item->own = key;
    }
}

/* A tensor of an unknown type has no known size, and is taken to reach to the next one. */
static uint64_t reach_of(const GgufFile *file, uint64_t offset, uint64_t data)
{
    uint64_t end = file->source->blob.size - MIN(data, file->source->blob.size);
    EACH (const GgufTensor, other, file->tensors)
        end = other->offset > offset ? MIN(end, other->offset) : end;
    return end - MIN(offset, end);
}

static int locate_tensors(Model *model, GgufFile *file, Err *err)
{
    enum { MOST_UNKNOWN = 20000 };
    Blob *blob = &file->source->blob;
    uint64_t data = gguf_padded(file, file->end), end = 0;
    EACH (GgufTensor, tensor, file->tensors) {
        DType dtype = ggml_dtype(tensor->type);
        uint64_t size;
        int rc = shape_bytes(tensor->shape, dtype ? dtype : DT_UINT8, &size, err);
        if (rc == 0 &&
            (tensor->offset > LARGEST_TENSOR || (!dtype && file->tensors.n > MOST_UNKNOWN)))
            rc = DAMAGED(err, "it has the offset %" PRIu64 " and the type %u", tensor->offset,
                         tensor->type);
        if (rc < 0)
            return FAIL_WITHIN(err, rc, "'%.*s'", STR_ARG(tensor->name));
        size = dtype || !size ? size : MAX(reach_of(file, tensor->offset, data), (uint64_t)1);
        tensor->extent.bytes = (Span){blob, data + tensor->offset, size};
        end = MAX(end, size ? data + tensor->offset + size : 0);
        if (!size || within(data + tensor->offset, size, blob->size))
            PUSH(&model->arena, &file->extents, &tensor->extent);
        else
            PUSH(&model->arena, &model->lost, tensor->name);
    }
    if (end > blob->size)
        return model_tolerate(model,
                              DAMAGED(err,
                                      "it ends at byte %" PRIu64
                                      ", but its header says that its data ends at byte %" PRIu64,
                                      blob->size, end),
                              err);
    end = gguf_padded(file, MAX(end, data));
    if (end < blob->size)
        model_add_unshown(model, NULL, (Span){blob, end, blob->size - end},
                          "the %" PRIu64 " bytes that follow the last tensor in '%s'",
                          blob->size - end, path_name(file->source->path));
    return 0;
}

static int add_tensor(Model *model, Part *part, GgufTensor *entry, Err *err)
{
    DType dtype = ggml_dtype(entry->type);
    Tensor spec = {.dtype = dtype,
                   .shape = entry->shape,
                   .storage = entry->extent.storage,
                   .offset = entry->extent.offset,
                   .own = entry};
    Item *item = model_add_item(model, part, model->root, ITEM_TENSOR, entry->name);
    int64_t size = (int64_t)entry->extent.bytes.len;
    item->flags = ITEM_FREE;
    item->own = entry;
    if (entry->file->style.big_endian)
        spec.flags = dtype_has_blocks(dtype) || dtype == DT_BFLOAT16 ? TENSOR_UNCLEAR | TENSOR_RIGID
                                                                     : TENSOR_SWAPPED;
    if (!dtype) {
        Buf shape = {.arena = &model->arena};
        shape_print(&shape, entry->shape);
        model_note(model, item, "ggml_type", str(arena_printf(&model->arena, "%u", entry->type)));
        model_note(model, item, "ggml_shape", buf_view(&shape));
        spec.dtype = DT_BITS8;
        spec.shape = (Shape){&size, 1};
        spec.flags = TENSOR_UNCLEAR | TENSOR_RIGID;
    }
    return model_add_tensor(model, &spec, &item->tensor, err);
}

static int add_tensors(Model *model, Part *part, GgufFile *file, Err *err)
{
    TRY(locate_tensors(model, file, err));
    extents_share(model, part, file->extents);
    EACH (GgufTensor, tensor, file->tensors)
        TRY(tensor->extent.storage ? add_tensor(model, part, tensor, err) : 0);
    return 0;
}

static int load_later(Model *model, Part *part, const char *path, size_t number, Err *err)
{
    GgufFiles *files = part->own;
    GgufFile *file = &files->at[number];
    if (!disk_has_file(model->disk, path))
        return DAMAGED(err, "'%s', one of its %zu files, is missing", path_name(path), files->n);
    TRY(format_open_source(model, path, &file->source, err));
    int rc = gguf_read_header(&model->arena, file, err);
    if (rc == 0 && (gguf_integer(file, SPLIT "no") != (int64_t)number ||
                    gguf_integer(file, SPLIT "count") != (int64_t)files->n ||
                    file->style.big_endian != files->at[0].style.big_endian))
        rc = DAMAGED(err, "its keys do not say that it is file %zu of these %zu", number + 1,
                     files->n);
    rc = rc < 0 ? rc : add_tensors(model, part, file, err);
    return rc < 0 ? FAIL_WITHIN(err, rc, "'%s'", path_name(path)) : 0;
}

static int load_rest(Model *model, Part *part, const ShardName *name, Err *err)
{
    const GgufFiles *files = part->own;
    size_t count = files->at[0].tensors.n;
    model->names_files = true;
    const char *folder = path_folder(&model->arena, part->source->path);
    StrVec later = {0};
    for (size_t i = 1; i < files->n; i++)
        PUSH(&model->arena, &later,
             str(path_name(sibling(&model->arena, part->source->path, name, i + 1))));
    disk_prepare(model->disk, folder, later, true);
    for (size_t i = 1; i < files->n; count += files->at[i++].tensors.n)
        TRY(model_tolerate(
            model,
            load_later(model, part, path_join(&model->arena, folder, later.at[i - 1].at), i, err),
            err));
    int64_t said = gguf_integer(files->at, SPLIT "tensors.count");
    if (said == (int64_t)count || model->damage.n)
        return 0;
    return model_tolerate(
        model,
        DAMAGED(err, "its files have %zu tensors, and the first says that they have %" PRId64,
                count, said),
        err);
}

static void warn_of_unclear(Model *model)
{
    size_t count = 0;
    for (size_t i = 0; i < model->tensors.n; i++)
        count += model->tensors.at[i]->dtype == DT_BITS8;
    if (count)
        model_warn(
            model,
            "%zu tensors have a type that ckptfs does not know, and are shown as their bytes",
            count);
}

static int load(Model *model, Part *part, Err *err)
{
    GgufFiles *files = part->own = NEW(&model->arena, GgufFiles);
    GgufFile first = {.source = part->source};
    ShardName name;
    TRY(gguf_read_header(&model->arena, &first, err));
    int64_t count = gguf_integer(&first, SPLIT "count"), number = gguf_integer(&first, SPLIT "no");
    bool split = count > 1 && !model->disk->alone;
    if (split && (number != 0 || !shard_name_parse(path_name(part->source->path), &name) ||
                  name.number != 1 || name.count != (uint64_t)count))
        return DAMAGED(err,
                       "it is file %" PRId64 " of the %" PRId64
                       " of a split model, which must all lie in "
                       "one folder under names such as NAME-00001-of-%05" PRId64 ".gguf",
                       MIN(number, INT64_MAX - 1) + 1, count, count);
    files->at = NEW_ARRAY(&model->arena, GgufFile, files->n = split ? (size_t)count : 1);
    files->at[0] = first;
    EACH (GgufTensor, tensor, first.tensors)
        tensor->file = files->at;
    model->root->flags |= ITEM_OPEN | ITEM_VALUES;
    part->copies_as = part->format;
    add_keys(model, part, files->at);
    TRY(add_tensors(model, part, files->at, err));
    if (split) {
        TRY(load_rest(model, part, &name, err));
        model_set_patched_keystone(model, part->source);
    }
    warn_of_unclear(model);
    return 0;
}

/* llama.cpp takes no gaps, no other order and no name twice, though gguf-py takes most of that. */
static int verify(const Part *part, Arena *arena, StrVec *faults, Err *err)
{
    const GgufFiles *files = part->own;
    Map names[2] = {{0}};
    EACH (const GgufFile, file, *files) {
        uint64_t end = 0;
        bool in_order = true;
        for (size_t i = 0; i < file->tensors.n + (file == files->at ? file->keys.n : 0); i++) {
            const GgufTensor *tensor = i < file->tensors.n ? &file->tensors.at[i] : NULL;
            Str name = tensor ? tensor->name : file->keys.at[i - file->tensors.n].name;
            void **seen = map_slot(arena, &names[!tensor], name);
            if (*seen)
                PUSH(arena, faults,
                     str(arena_printf(arena,
                                      "%.*s: the name is there twice, which llama.cpp refuses",
                                      STR_ARG(name))));
            *seen = arena;
            in_order &= !tensor || tensor->offset == end;
            end += tensor ? gguf_padded(file, tensor->extent.bytes.len) : 0;
        }
        if (!in_order)
            PUSH(arena, faults,
                 str(arena_printf(arena,
                                  "the tensors of '%s' do not follow each other in the table's "
                                  "order, which llama.cpp refuses",
                                  path_name(file->source->path))));
    }
    return 0;
}

const Format format_gguf = {
    .name = "gguf",
    .suffixes = ".gguf",
    .notes = "ggml_type ggml_shape",
    .strings = true,
    .wide_vectors = true,
    .probe = probe,
    .load = load,
    .holds = gguf_holds,
    .takes_key = gguf_takes_key,
    .type_value = gguf_type_value,
    .rewrite = gguf_rewrite,
    .verify = verify,
    .copy = gguf_copy,
    .create = gguf_create,
};
