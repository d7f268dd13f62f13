/* NumPy's own files: .npy, which is one array, and .npz, which is a ZIP archive of those. The
 * storage of an array is its whole .npy file, header included. */
#include "core/base/path.h"
#include "core/codec/npy.h"
#include "core/codec/zip_places.h"
#include "core/format/impostor.h"
#include "core/format/zipped.h"

#include <inttypes.h>

#define SUFFIX ".npy"
enum { ALIGNMENT = 64, USUAL_HEADERS = 1 << 14 };

/* Gives where the array ends in `file`. */
static int add_array(Model *model, Part *part, Str key, Blob *file, uint64_t *end, Err *err)
{
    Arena *scratch = arena_child(&model->arena);
    Tensor spec, *tensor;
    TRY(npy_read_header(scratch, file, &spec, err));
    *end = spec.offset + spec.extent;
    if (*end > file->size)
        return DAMAGED(err,
                       "it ends at byte %" PRIu64 ", but its array of %s reaches byte %" PRIu64,
                       file->size, layout_text(spec.dtype, spec.shape).at, *end);
    spec.storage = model_add_storage(model, part, file);
    TRY(model_add_tensor(model, &spec, &tensor, err));
    model_add_item(model, part, model->root, ITEM_TENSOR, key)->tensor = tensor;
    arena_free(scratch);
    return 0;
}

static Blob *new_file(Arena *arena, const Tensor *tensor, Blob *bytes)
{
    NpyFile *file = NEW(arena, NpyFile);
    Layout layout = layout_of(tensor->dtype, tensor->shape);
    npy_file_init(file, bytes, &layout);
    return &file->blob;
}

static int probe_one(Probe *probe, Err *err)
{
    return probe->minor = npy_recognizes(probe->head);
}

static int load_one(Model *model, Part *part, Err *err)
{
    uint64_t end;
    int rc = add_array(model, part, str("tensor"), &part->source->blob, &end, err);
    if (rc == -EINVAL)
        return FAIL_WITHIN(err, -ENOEXEC, "'%s' is a NumPy file that ckptfs does not read",
                           path_name(part->source->path));
    TRY(rc);
    model->root->flags |= ITEM_LONE;
    model->why_fixed = "a .npy file holds one array, with no name";
    format_note_trailer(model, part, end);
    return 0;
}

static int rewrite_one(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    const Tensor *tensor = draft->root->first->tensor, *old = tensor_base(tensor);
    Blob *file = &part->source->blob;
    Rope *rope = rope_new(plan->arena);
    uint64_t end = old->offset + old->extent;
    rope_add(rope, tensor == old ? (Span){draft_storage(draft, old->storage), 0, end}
                                 : blob_whole(new_file(plan->arena, tensor, tensor->bytes)));
    rope_add(rope, (Span){file, end, file->size - end});
    plan_put(plan, part->source, &rope->blob);
    return 0;
}

static int create_one(Export *export, Blob **out, Err *err)
{
    const Item *item = export->root->first;
    if (!item || item->next)
        return REFUSE(err, "a .npy file holds exactly one array; .npz holds any number");
    if (!str_is(item->key, "tensor"))
        PUSH(export->arena, &export->remarks,
             arena_printf(export->arena, "left out the name '%.*s'", STR_ARG(item->key)));
    *out = new_file(export->arena, item->tensor, item->tensor->bytes);
    return 0;
}

const Format format_npy = {
    .name = "npy",
    .suffixes = SUFFIX,
    .embeds = true,
    .probe = probe_one,
    .load = load_one,
    .holds = npy_holds,
    .rewrite = rewrite_one,
    .create = create_one,
};

/* An .npz is a ZIP archive that starts with an array, has no entry at all, or is named as one. */
static int probe_archive(Probe *probe, Err *err)
{
    Str head = probe->head;
    bool named = str_ends_nocase(str(probe->path), ".npz");
    size_t n =
        str_starts(head, "PK\3\4") && head.n >= ZIP_LOCAL_SIZE ? load_le(head.at + 26, 2) : 0;
    Str name = {n ? head.at + ZIP_LOCAL_SIZE : "", n ? MIN(n, head.n - ZIP_LOCAL_SIZE) : 0};
    return probe->minor = str_ends(name, SUFFIX) || str_starts(head, "PK\5\6") ||
                          (n && named && !str_ends(name, "data.pkl"));
}

static int add_entry(Model *model, Part *part, const ZipEntry *entry, Err *err)
{
    const Zip *zip = part->own;
    uint64_t end;
    bool named = str_ends(entry->name, SUFFIX);
    Str key = {entry->name.at, entry->name.n - (named ? strlen(SUFFIX) : 0)};
    int rc = named ? add_array(model, part, key, zip_content(&model->arena, zip, entry), &end, err)
                   : REFUSE(err, "it is not a .npy file");
    if (rc == -EINVAL && entry->size)
        model_add_unshown(model, NULL, blob_whole(zip_content(&model->arena, zip, entry)),
                          "the entry '%.*s', as %s", STR_ARG(entry->name), err->msg);
    if (rc < 0)
        return rc == -EINVAL ? 0 : FAIL_WITHIN(err, rc, "'%.*s'", STR_ARG(entry->name));
    model->root->last->flags = ITEM_FREE;
    model->root->last->tensor->storage->own = (void *)entry;
    return 0;
}

static int load_archive(Model *model, Part *part, Err *err)
{
    size_t arrays = 0;
    TRY(zipped_open(model, part, err));
    const Zip *zip = part->own;
    EACH (const ZipEntry, entry, zip->entries)
        blob_will_read(
            (Span){zip->file, entry->header, MIN(entry->limit - entry->header, USUAL_HEADERS)});
    EACH (const ZipEntry, entry, zip->entries) {
        arrays += str_ends(entry->name, SUFFIX);
        TRY(model_tolerate(model, add_entry(model, part, entry, err), err));
    }
    if (zip->entries.n && !arrays)
        return impostor_reject_zip(part->source, zip, err);
    model->root->flags |= ITEM_OPEN;
    part->copies_as = part->format;
    format_note_trailer(model, part, zip->end);
    return 0;
}

static Str entry_name(Arena *arena, const Item *item)
{
    return str(arena_printf(arena, "%.*s" SUFFIX, (int)item->key.n, item->key.at));
}

static int put_new_array(ZipWriter *writer, const Item *item, Err *err)
{
    Arena *arena = writer->arena;
    return zip_put_new(writer, entry_name(arena, item),
                       new_file(arena, item->tensor, item->tensor->bytes), err);
}

/* `now` is the directory as it is, with the CRCs that patches have left. An array that is only
 * renamed stays deflated if it was. */
static int put_array(ZipWriter *writer, const Draft *draft, const Zip *now, const Item *item,
                     Err *err)
{
    Arena *arena = writer->arena;
    const Storage *storage = item->tensor->storage;
    Str name = entry_name(arena, item);
    if (!storage->part)
        return put_new_array(writer, item, err);
    ZipEntry entry =
        now->entries.at[(ZipEntry *)storage->own - ((Zip *)storage->part->own)->entries.at];
    const StorageEdit *edit = draft->edit_of[storage->index];
    entry.name = name;
    if (edit)
        return zip_put_patched(writer, name, entry.crc, storage->blob, &edit->patches,
                               edit->content, err);
    zip_put(writer, &entry, zip_stored(arena, now, &entry));
    return 0;
}

static int rewrite_archive(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    const Zip *loaded = part->own;
    bool *shown = NEW_ARRAY(plan->arena, bool, loaded->entries.n);
    Blob *content;
    Zip now;
    TRY(zip_read(plan->arena, loaded->file, &now, err));
    ZipWriter writer = zip_rewriter(plan->arena, ALIGNMENT, &now);
    EACH_CHILD (item, draft->model->root)
        if (item->part == part)
            shown[(ZipEntry *)item->tensor->storage->own - loaded->entries.at] = true;
    EACH_CHILD (item, draft->root) {
        const ZipEntry *namesake = map_get(&now.by_name, entry_name(plan->arena, item));
        if (namesake && !shown[namesake - now.entries.at] &&
            str_eq(namesake->name, entry_name(plan->arena, item)))
            return REFUSE(err, "'%.*s' is an array that is not shown, so its name is taken",
                          STR_ARG(item->key));
        if (item->part == part)
            TRY(put_array(&writer, draft, &now, item, err));
    }
    EACH (const ZipEntry, entry, now.entries)
        if (!shown[entry - now.entries.at])
            zip_put(&writer, entry, zip_stored(plan->arena, &now, entry));
    /* NumPy aligns no entry, so its arrays can stay as they lie within their blocks. */
    if (!plan->is_copy && plan_is_large(plan, now.file->size)) {
        writer.alignment = 1;
        zip_keep_blocks(&writer, now.file);
    }
    TRY(zip_finish(&writer, &content, err));
    plan_put(plan, part->source, content);
    return 0;
}

static int create_archive(Export *export, Blob **out, Err *err)
{
    ZipWriter writer = {.arena = export->arena, .alignment = ALIGNMENT};
    EACH_CHILD (item, export->root)
        TRY(put_new_array(&writer, item, err));
    return zip_finish(&writer, out, err);
}

/* Python ends an entry's name at a NUL. */
static int takes_key(const Part *part, Str key, Err *err)
{
    return memchr(key.at, '\0', key.n) ? REFUSE(err, "the name of an array cannot have a NUL") : 0;
}

const Format format_npz = {
    .name = "npz",
    .suffixes = ".npz",
    .embeds = true,
    .probe = probe_archive,
    .load = load_archive,
    .holds = npy_holds,
    .takes_key = takes_key,
    .update_checksums = zipped_update_checksums,
    .rewrite = rewrite_archive,
    .verify = zipped_verify,
    .copy = format_copy_by_rewrite,
    .create = create_archive,
};
