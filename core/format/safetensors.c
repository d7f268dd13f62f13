#include "core/format/safetensors.h"

#include "core/base/json.h"
#include "core/base/path.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SHORTEST_ENTRY = 48 }; /* of a tensor in the header */

typedef struct {
    Model *model;
    Part *part;
    Item *metadata;
    Arena *scratch;
    VEC(Range) places; /* of all tensors, in the data */
    int rc;            /* the result of adding the last member */
} Loader;

static int probe(Probe *probe, Err *err)
{
    Str head = probe->head;
    if (head.n <= LENGTH || load_le(head.at, LENGTH) > UINT32_MAX ||
        !str_starts(text_trim(str_from(head, LENGTH)), "{"))
        return 0;
    probe->directory = (Span){probe->blob, LENGTH, load_le(head.at, LENGTH)};
    return 1;
}

static bool is_size(Json *json)
{
    return json_type(json) == JSON_INTEGER && json_int64(json) >= 0;
}

static const char *extra_fields(Arena *arena, Json *json)
{
    Buf extra = {.arena = arena};
    if (json->n == 3)
        return "";
    json_remove(json, "dtype");
    json_remove(json, "shape");
    json_remove(json, "data_offsets");
    json_print(&extra, json, false);
    extra.at[0] = ',';
    buf_cut(&extra, extra.n - 1);
    return extra.at;
}

static int add_tensor(Loader *l, Str key, Json *json, Err *err)
{
    Model *model = l->model;
    Json *shape = json_get(json, "shape"), *offsets = json_get(json, "data_offsets");
    Str dtype = json_str(json_get(json, "dtype"));
    Layout layout = {.rank = json_count(shape)};
    bool valid = json_type(shape) == JSON_ARRAY && json_count(offsets) == 2 &&
                 is_size(json_at(offsets, 0)) && is_size(json_at(offsets, 1));
    for (size_t i = 0; i < MIN(layout.rank, (size_t)MOST_DIMENSIONS); i++) {
        valid &= is_size(json_at(shape, i));
        layout.dim[i] = json_int64(json_at(shape, i));
    }
    for (DType d = 0; d < DT_COUNT; d++)
        layout.dtype =
            safetensors_dtypes[d] && str_is(dtype, safetensors_dtypes[d]) ? d : layout.dtype;
    if (!valid || !layout.dtype)
        return valid ? DAMAGED(err, "it has the unknown dtype '%.*s'", STR_ARG(dtype))
                     : DAMAGED(err, "it has no valid shape and data_offsets");
    Member *member = NEW(&model->arena, Member);
    uint64_t size, data = LENGTH + ((File *)l->part->own)->header_size;
    uint64_t end = json_uint64(json_at(offsets, 1));
    *member = (Member){json_uint64(json_at(offsets, 0)), extra_fields(&model->arena, json)};
    TRY(shape_bytes(layout_shape(&layout), layout.dtype, &size, err));
    if (end < member->begin || end - member->begin != size)
        return DAMAGED(err, "%s takes %" PRIu64 " bytes, which its data_offsets do not give it",
                       layout_text(layout.dtype, layout_shape(&layout)).at, size);
    PUSH(l->scratch, &l->places, (Range){member->begin, end});
    Span bytes = {&l->part->source->blob, data + member->begin, size};
    if (!within(bytes.off, size, bytes.blob->size)) {
        PUSH(&model->arena, &model->lost, key);
        return 0;
    }
    Item *item = model_add_item(model, l->part, model->root, ITEM_TENSOR, key);
    item->flags = ITEM_FREE;
    item->name = key.at;
    item->own = member;
    return model_add_plain(model, l->part, layout.dtype, layout_shape(&layout),
                           blob_slice(&model->arena, bytes), &item->tensor, err);
}

static int add_metadata(Loader *l, const Json *json, Err *err)
{
    Arena *arena = &l->model->arena;
    if (!json)
        return 0;
    if (json->type != JSON_OBJECT)
        return DAMAGED(err, "it is not an object");
    ((File *)l->part->own)->has_metadata = true;
    EACH_MEMBER (member, json) {
        Str key = arena_str(arena, json_str(member->key));
        if (json_type(member->value) != JSON_STRING)
            return DAMAGED(err, "its value for '%.*s' is not a string", STR_ARG(key));
        Item *item =
            model_add_value(l->model, l->part, l->metadata, key,
                            value_str(VALUE_STRING, arena_str(arena, json_str(member->value))));
        item->field->writable = true;
        item->field->incidental = str_is(item->key, FRAMEWORK);
        item->flags = ITEM_FREE;
    }
    return 0;
}

static int add_member(void *loader, JsonMember member, Err *err)
{
    Loader *l = loader;
    Str key = arena_str(&l->model->arena, json_str(member.key));
    l->rc = str_is(key, METADATA) ? add_metadata(l, member.value, err)
                                  : add_tensor(l, key, member.value, err);
    return l->rc < 0 ? FAIL_WITHIN(err, l->rc, "'%.*s'", STR_ARG(key)) : 0;
}

static int check_coverage(Loader *l, uint64_t data, Err *err)
{
    uint64_t end = 0, size = l->part->source->blob.size;
    if (l->places.n)
        qsort(l->places.at, l->places.n, sizeof(Range), range_compare);
    EACH (const Range, place, l->places) {
        if (place->start != end)
            return DAMAGED(err, "its tensors overlap or leave a gap at byte %" PRIu64, data + end);
        end = place->end;
    }
    if (data + end < size)
        return DAMAGED(err,
                       "it ends at byte %" PRIu64
                       ", but its header says that its data ends at byte %" PRIu64
                       "; 'truncate -s %" PRIu64 "' removes the %" PRIu64 " bytes after that",
                       size, data + end, data + end, size - data - end);
    return data + end == size ? 0
                              : DAMAGED(err,
                                        "it ends at byte %" PRIu64
                                        ", but its header says that its data ends at byte %" PRIu64,
                                        size, data + end);
}

static int load(Model *model, Part *part, Err *err)
{
    File *file = part->own = NEW(&model->arena, File);
    Arena *scratch = arena_child(&model->arena);
    Loader *l = NEW(scratch, Loader);
    Str text;
    *l = (Loader){.model = model,
                  .part = part,
                  .scratch = scratch,
                  .metadata = model_add_item(model, part, model->root, ITEM_FOLDER, str(METADATA))};
    l->metadata->flags = ITEM_STRINGS;
    model->root->flags |= ITEM_OPEN;
    TRY(blob_read(&part->source->blob, &file->header_size, LENGTH, 0, err));
    if (file->header_size > LARGEST_HEADER)
        return FAIL(err, EFBIG, "its header of %" PRIu64 " bytes is larger than the limit of %d",
                    file->header_size, LARGEST_HEADER);
    int rc = blob_load(scratch, (Span){&part->source->blob, LENGTH, file->header_size}, &text, err);
    if (rc < 0)
        return FAIL_WITHIN(err, rc, "its header");
    RESERVE(scratch, &l->places, text.n / SHORTEST_ENTRY);
    if ((rc = json_visit(scratch, text, add_member, l, err)) < 0)
        return l->rc < 0
                   ? rc
                   : FAIL_WITHIN(err, rc, "its header is not JSON, after %zu tensors", l->places.n);
    TRY(model_tolerate(model, check_coverage(l, LENGTH + file->header_size, err), err));
    part->copies_as = part->format;
    arena_free(scratch);
    return 0;
}

typedef struct {
    Arena *arena;
    Map keys;
} Seen;

/* Of the repeats that JSON allows, safetensors takes only those within the metadata. */
static int check_member(void *context, JsonMember member, Err *err)
{
    Seen *seen = context;
    Str key = arena_str(seen->arena, json_str(member.key));
    void **slot = map_slot(seen->arena, &seen->keys, key);
    bool repeats = *slot || (!str_is(key, METADATA) && member.value && member.value->had_repeats);
    *slot = seen;
    return repeats ? -EBADMSG : 0;
}

static int verify(const Part *part, Arena *arena, StrVec *faults, Err *err)
{
    Arena *scratch = arena_child(arena);
    Str text;
    TRY(blob_load(scratch, (Span){&part->source->blob, LENGTH, ((File *)part->own)->header_size},
                  &text, err));
    int rc = json_check_strict(scratch, text, err);
    if (rc == 0)
        rc = json_visit(scratch, text, check_member, &(Seen){.arena = scratch}, err);
    arena_free(scratch);
    if (rc != -EBADMSG)
        return rc;
    PUSH(arena, faults,
         str(arena_printf(arena,
                          "the header of '%s' is not JSON as safetensors reads it, which allows no "
                          "comments, single quotes, trailing commas or repeated keys",
                          path_name(part->source->path))));
    return 0;
}

static int holds(const Tensor *old, DType dtype, Shape shape, Err *err)
{
    return safetensors_dtypes[dtype] ? 0 : REFUSE(err, "safetensors has no %s", dtype_name(dtype));
}

static int takes_key(const Part *part, Str key, Err *err)
{
    return str_is(key, METADATA)
               ? REFUSE(err, "safetensors keeps the name '" METADATA "' for itself")
               : 0;
}

const Format format_safetensors = {
    .name = "safetensors",
    .suffixes = ".safetensors",
    .hub_name = "model.safetensors",
    .strings = true,
    .embeds = true,
    .probe = probe,
    .load = load,
    .holds = holds,
    .takes_key = takes_key,
    .rewrite = safetensors_rewrite,
    .verify = verify,
    .copy = format_copy_by_rewrite,
    .create = safetensors_create,
};
