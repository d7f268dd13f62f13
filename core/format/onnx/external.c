#include "core/format/onnx/external.h"

#include "core/base/path.h"
#include "core/base/text.h"
#include "core/format/impostor.h"
#include "core/format/onnx/data.h"

#include <inttypes.h>
#include <stdlib.h>

/* Writers pad to a multiple of at most this. A wider gap is data that no tensor names. */
enum { WIDEST_PADDING = 1 << 16 };

/* The tensor's last external pair with this key, or NULL. */
static Ox__Pair *pair_of(const Ox__Tensor *tensor, const char *key)
{
    for (size_t i = tensor->n_external; i--;)
        if (str_is(proto_str(tensor->external[i]->key), key))
            return tensor->external[i];
    return NULL;
}

static int read_size(Arena *arena, const Ox__Tensor *tensor, const char *key, uint64_t *size,
                     Err *err)
{
    const Ox__Pair *pair = pair_of(tensor, key);
    char *end;
    if (!pair || !pair->value.len)
        return 0;
    Str text = arena_str(arena, text_trim(proto_str(pair->value)));
    *size = strtoull(text.at, &end, 10);
    return end == text.at + text.n && *size <= LARGEST_TENSOR
               ? 0
               : DAMAGED(err, "its external %s is '%.*s'", key, STR_ARG(text));
}

/* The location without its "." and "..", or NULL if that leaves the folder. */
static const char *tidy(Arena *arena, Str location)
{
    Buf path = {.arena = arena};
    if (!location.n || str_starts(location, "/") || memchr(location.at, '\0', location.n))
        return NULL;
    for (Str name; (name = text_token(&location, "/")).n;) {
        if (str_is(name, "..") && !path.n)
            return NULL;
        if (str_is(name, ".."))
            buf_cut(&path, (size_t)(strrchr(buf_text(&path), '/') - buf_text(&path)));
        else if (!str_is(name, "."))
            buf_printf(&path, "/%.*s", (int)name.n, name.at);
    }
    return path.n ? path.at + 1 : NULL;
}

/* In the hub's cache, the model and its data are links into one other folder. */
static int open_file(Model *model, Part *part, Str location, Source **out, Err *err)
{
    Arena *arena = &model->arena;
    const char *folder = path_folder(arena, part->source->path), *below = tidy(arena, location),
               *path = below ? path_absolute(arena, path_join(arena, folder, below)) : NULL,
               *real = path ? path_real(arena, path) : NULL;
    if (!real)
        return DAMAGED(err, "its data would lie outside the model's folder, in '%.*s'",
                       STR_ARG(location));
    if (!(path_below(folder, real) ||
          (path_below(folder, path) &&
           strcmp(path_folder(arena, real), path_folder(arena, part->source->real)) == 0)))
        return DAMAGED(err,
                       "a symbolic link puts its data file '%.*s' outside the model's folder; "
                       "replace the link with a copy",
                       STR_ARG(location));
    if ((*out = model_source(model, real)))
        return *out == part->source ? DAMAGED(err, "its data would lie in the model's own file")
                                    : 0;
    int rc = format_open_source(model, path, out, err);
    return rc == -ENOENT ? DAMAGED(err, "its data is in '%s', which is missing", below) : rc;
}

static int find_file(Model *model, Part *part, DataFiles *files, Str location, DataFile **out,
                     Err *err)
{
    Source *source = map_get(&files->by_location, location);
    if (!source)
        TRY(open_file(model, part, location, &source, err));
    *map_slot(&model->arena, &files->by_location, location) = source;
    for (size_t i = files->n; i--;)
        if ((*out = &files->at[i])->source == source)
            return 0;
    PUSH(&model->arena, files, (DataFile){.source = source});
    *out = &files->at[files->n - 1];
    return 0;
}

int external_locate(Model *model, Part *part, DataFiles *files, Weight *weight, Err *err)
{
    const Ox__Tensor *tensor = weight->tensor;
    const Ox__Pair *location = pair_of(tensor, "location");
    DataFile *file;
    uint64_t offset = 0, size, length = UINT64_MAX;
    if (!location)
        return DAMAGED(err, "its data is external, and has no location");
    TRY(shape_bytes(onnx_shape(tensor), onnx_dtype(tensor->type), &size, err));
    TRY(read_size(&model->arena, tensor, "offset", &offset, err));
    TRY(read_size(&model->arena, tensor, "length", &length, err));
    TRY(find_file(model, part, files, proto_str(location->value), &file, err));
    if (length && length < size)
        return DAMAGED(err, "its external length of %" PRIu64 " is less than its %" PRIu64 " bytes",
                       length, size);
    if (!within(offset, size, file->source->blob.size)) {
        TRY(impostor_check(file->source, err));
        return DAMAGED(err,
                       "'%s' ends at byte %" PRIu64 ", and its data there ends at byte %" PRIu64,
                       path_name(file->source->path), file->source->blob.size, offset + size);
    }
    weight->extent.bytes = (Span){&file->source->blob, offset, size};
    PUSH(&model->arena, &file->extents, &weight->extent);
    return 0;
}

/* Padding only reaches the next multiple of some power of two. */
static void note_gap(Model *model, DataFile *file, uint64_t start, uint64_t end)
{
    bool is_data = end > start && end - start >= MIN(end & -end, (uint64_t)WIDEST_PADDING);
    file->is_whole &= end >= start && !is_data;
    if (is_data)
        model_add_unshown(model, NULL, (Span){&file->source->blob, start, end - start},
                          "the %" PRIu64 " bytes at byte %" PRIu64
                          " of '%s', which no tensor names",
                          end - start, start, path_name(file->source->path));
}

/* A checksum is of the whole file. A write must drop it from the model, and so is no mere patch. */
void external_share(Model *model, Part *part, DataFiles *files)
{
    EACH (DataFile, file, *files) {
        uint64_t end = 0;
        bool summed = false;
        file->is_whole = true;
        extents_share(model, part, file->extents);
        for (size_t i = 0; i < file->extents.n; i++) {
            Span bytes = file->extents.at[i]->bytes;
            summed |= pair_of(((Weight *)file->extents.at[i])->tensor, "checksum") != NULL;
            if (bytes.len)
                note_gap(model, file, end, bytes.off);
            end = MAX(end, bytes.off + bytes.len);
        }
        note_gap(model, file, end, file->source->blob.size);
        for (size_t i = 0; i < file->extents.n; i++)
            file->extents.at[i]->storage->rewrite_only = summed;
    }
}

static bool is_named_by(Arena *arena, const char *path, const Part *part, const char *name)
{
    Arena *scratch = arena_child(arena);
    Source *source;
    OnnxFile other;
    Err ignored;
    bool named = source_open(scratch, path, &source, &ignored) == 0 &&
                 strcmp(source->real, part->source->real) != 0 &&
                 onnx_read(scratch, &source->blob, false, &other, &ignored) == 0 &&
                 memmem(other.outline.at, other.outline.n, name, strlen(name));
    arena_free(scratch);
    return named;
}

static bool is_padded_with_zeros(const DataFile *file)
{
    Blob *blob = &file->source->blob;
    for (uint64_t i = 0, start = 0; i <= file->extents.n; i++) {
        Span next = i < file->extents.n ? file->extents.at[i]->bytes : (Span){blob, blob->size, 0};
        uint64_t gap = next.off - MIN(start, next.off);
        if (blob_equal((Span){blob, start, gap}, (Span){blob_zeros(), 0, gap}, &(Err){0}) <= 0)
            return false;
        start = MAX(start, next.off + next.len);
    }
    return true;
}

bool external_can_move(Arena *arena, const Part *part, const DataFile *file)
{
    Disk *disk = disk_new(arena);
    const char *folder = path_folder(arena, part->source->path);
    disk->planned = true;
    StrVec names = file->is_whole ? disk_list(disk, folder) : (StrVec){0};
    EACH (const Str, name, names)
        if (strcasestr(name->at, ".onnx") && is_named_by(arena, path_join(arena, folder, name->at),
                                                         part, path_name(file->source->path)))
            return false;
    return file->is_whole && is_padded_with_zeros(file);
}

static void set_size(Arena *arena, Ox__Tensor *tensor, const char *key, uint64_t size)
{
    Ox__Pair *pair = pair_of(tensor, key);
    if (!pair) {
        tensor->external = proto_grow(arena, tensor->external, tensor->n_external, 1);
        tensor->external[tensor->n_external++] = pair = proto_new(arena, &ox__pair__descriptor);
        pair->has_key = true;
        pair->key = proto_bytes(str(key));
    }
    pair->has_value = true;
    pair->value = proto_bytes(str(arena_printf(arena, "%" PRIu64, size)));
}

void external_set_place(Arena *arena, Ox__Tensor *tensor, uint64_t offset, uint64_t length)
{
    set_size(arena, tensor, "offset", offset);
    set_size(arena, tensor, "length", length);
}

void external_drop_checksum(Ox__Tensor *tensor)
{
    for (const Ox__Pair *pair; (pair = pair_of(tensor, "checksum"));)
        proto_remove(tensor->external, &tensor->n_external, pair);
}

void external_drop(Ox__Tensor *tensor)
{
    tensor->n_external = 0;
    tensor->has_is_external &= !tensor->is_external;
    tensor->is_external = 0;
}
