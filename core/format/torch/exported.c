/* torch.export's archives (.pt2): a ZIP archive with a graph in JSON for each model, two tables in
 * JSON of its weights and its constants, and an entry of raw bytes for each storage. The graph
 * repeats every name, shape and dtype, so only the values can change. */
#include "core/format/impostor.h"
#include "core/format/torch/exported_graph.h"
#include "core/format/torch/types.h"
#include "core/format/zipped.h"

#include <inttypes.h>

enum { ALIGNMENT = 64, STRIDED_LAYOUT = 7, LARGE_ENTRY = 1024 };

/* The part's `own` is the Zip, and each storage's is its entry. */
typedef struct {
    Model *model;
    Part *part;
    Zip *zip;
    Arena *scratch;
    Str prefix; /* the folder that every entry is in, with its slash */
    bool big_endian;
    Storage **storage_of; /* by the index of an entry */
    bool *known;          /* by the index of an entry: whether find() has given it */
} Loader;

static bool has_format_entry(const Probe *probe)
{
    Zip zip;
    if (zip_read(probe->arena, probe->blob, &zip, &(Err){0}) == 0)
        EACH (const ZipEntry, entry, zip.entries)
            if (str_ends(entry->name, "/archive_format"))
                return true;
    return false;
}

/* The first entry's name tells an export from torch's other archives. An export that was zipped
 * anew may start with any entry, and is looked into if it has the usual suffix. */
static int probe(Probe *probe, Err *err)
{
    static const char *const marks[] = {"/data/weights/", "/data/constants/", "/models/",
                                        "/archive_format"};
    Str head = probe->head;
    if (!str_starts(head, "PK\3\4") || head.n < ZIP_LOCAL_SIZE)
        return 0;
    Str name = {head.at + ZIP_LOCAL_SIZE, MIN(load_le(head.at + 26, 2), head.n - ZIP_LOCAL_SIZE)};
    const char *slash = memchr(name.at, '/', name.n);
    bool found = false;
    for (size_t i = 0; slash && i < COUNT(marks); i++)
        found |= str_starts(str_from(name, (size_t)(slash - name.at)), marks[i]);
    return probe->minor =
               found || (str_ends_nocase(str(probe->path), ".pt2") && has_format_entry(probe));
}

static const ZipEntry *find(const Loader *l, const char *path)
{
    const ZipEntry *entry = zip_find(
        l->scratch, l->zip, str(arena_printf(l->scratch, "%.*s%s", STR_WHOLE(l->prefix), path)));
    if (entry)
        l->known[entry - l->zip->entries.at] = true;
    return entry;
}

static int read_text(const Loader *l, const char *path, Str *out, Err *err)
{
    const ZipEntry *entry = find(l, path);
    if (!entry)
        return DAMAGED(err, "the entry '%s' is missing", path);
    if (entry->size > LARGEST_PROGRAM)
        return FAIL(err, EFBIG, "'%s' is larger than the limit of %d bytes", path, LARGEST_PROGRAM);
    return blob_load(l->scratch, blob_whole(zip_content(l->scratch, l->zip, entry)), out, err);
}

static int read_json(const Loader *l, const char *path, Json **out, Err *err)
{
    Str text;
    TRY(read_text(l, path, &text, err));
    return json_parse(l->scratch, text, out, err) < 0 ? FAIL_WITHIN(err, -EBADMSG, "'%s'", path)
                                                      : 0;
}

static bool read_integers(Json *list, int64_t *out, size_t n)
{
    bool valid = json_count(list) == n;
    for (size_t i = 0; valid && i < n; i++) {
        Json *number = json_get(json_at(list, i), "as_int");
        valid = json_type(number) == JSON_INTEGER && (out[i] = json_int64(number)) >= 0;
    }
    return valid;
}

/* A tensor that is pickled, or has no data, is only noted as unshown. */
static int add_tensor(const Loader *l, Item *folder, const char *kind, const char *name, Json *json,
                      Err *err)
{
    Json *meta = json_get(json, "tensor_meta");
    Layout layout = {
        exported_dtype(json_get(meta, "dtype")), json_count(json_get(meta, "sizes")), {0}};
    int64_t strides[MOST_DIMENSIONS];
    uint64_t offset = json_uint64(json_get(json_get(meta, "storage_offset"), "as_int"));
    const char *path =
        arena_printf(l->scratch, "data/%s/%s", kind, json_str(json_get(json, "path_name")).at);
    const ZipEntry *entry = find(l, path);
    if (!entry)
        return DAMAGED(err, "the entry '%s' is missing", path);
    if (layout.rank > MOST_DIMENSIONS || offset > LARGEST_TENSOR ||
        (meta && (!read_integers(json_get(meta, "sizes"), layout.dim, layout.rank) ||
                  !read_integers(json_get(meta, "strides"), strides, layout.rank))))
        return DAMAGED(err, "it has no valid sizes and strides");
    Blob *bytes = zip_content(&l->model->arena, l->zip, entry);
    if (json_is_true(json_get(json, "use_pickle")) || !layout.dtype ||
        json_int64(json_get(meta, "layout")) != STRIDED_LAYOUT ||
        (!entry->size && shape_count(layout_shape(&layout)))) {
        model_add_unshown(l->model, NULL, blob_whole(bytes),
                          "'%s', which is pickled, of an unknown dtype or without data", name);
        return 0;
    }
    Storage **storage = &l->storage_of[entry - l->zip->entries.at];
    if (!*storage)
        (*storage = model_add_storage(l->model, l->part, bytes))->own = (void *)entry;
    Tensor spec = {.dtype = layout.dtype,
                   .shape = layout_shape(&layout),
                   .strides = strides,
                   .offset = offset * dtype_width(layout.dtype),
                   .storage = *storage,
                   .flags = l->big_endian ? TENSOR_SWAPPED : 0},
           *tensor;
    TRY(model_add_tensor(l->model, &spec, &tensor, err));
    Item *item = model_add_item(l->model, l->part, folder, ITEM_TENSOR,
                                arena_str(&l->model->arena, str(name)));
    item->tensor = tensor;
    if (strcmp(kind, "weights") == 0)
        model_note(l->model, item, "kind",
                   str(json_is_true(json_get(json, "is_param")) ? "parameter" : "buffer"));
    return 0;
}

static int add_model(const Loader *l, Item *folder, Str name, Err *err)
{
    static const char *const kinds[] = {"weights", "constants"};
    Model *model = l->model;
    Json *json;
    for (size_t i = 0; i < COUNT(kinds); i++) {
        const char *table =
            arena_printf(l->scratch, "data/%s/%s_%s_config.json", kinds[i], name.at, kinds[i]);
        if (!find(l, table) &&
            find(l, arena_printf(l->scratch, "data/%s/%s.pt", kinds[i], name.at)))
            return impostor_reject_zip(l->part->source, l->zip, err);
        TRY(read_json(l, table, &json, err));
        EACH_MEMBER (member, json_get(json, "config")) {
            const char *key = json_str(member->key).at;
            int rc = add_tensor(l, folder, kinds[i], key, member->value, err);
            TRY(rc < 0 ? model_tolerate(model, FAIL_WITHIN(err, rc, "'%s'", key), err) : 0);
        }
    }
    find(l, arena_printf(l->scratch, "data/sample_inputs/%s.pt", name.at));
    TRY(read_json(l, arena_printf(l->scratch, "models/%s.json", name.at), &json, err));
    Program *program = exported_program(&model->arena, json);
    program->name = model->programs.n ? name : str("");
    PUSH(&model->arena, &model->programs, program);
    return 0;
}

static StrVec list_models(Loader *l)
{
    StrVec names = {0};
    EACH (const ZipEntry, entry, l->zip->entries) {
        const char *slash = memchr(entry->name.at, '/', entry->name.n);
        Str path = str_from(entry->name, slash ? (size_t)(slash + 1 - entry->name.at) : 0);
        if (!str_starts(path, "models/") || !str_ends(path, ".json"))
            continue;
        l->prefix = (Str){entry->name.at, entry->name.n - path.n};
        PUSH(l->scratch, &names,
             arena_str(&l->model->arena,
                       (Str){path.at + strlen("models/"), path.n - strlen("models/.json")}));
    }
    return names;
}

/* If the archive has several models, each gets a folder. */
static int load(Model *model, Part *part, Err *err)
{
    Loader l = {.model = model, .part = part, .scratch = arena_child(&model->arena)};
    Str order;
    TRY(zipped_open(model, part, err));
    l.zip = part->own;
    StrVec names = list_models(&l);
    if (!names.n)
        return model->damage.n ? DAMAGED(err, "it is cut short before its graph")
                               : impostor_reject_zip(part->source, l.zip, err);
    l.storage_of = NEW_ARRAY(l.scratch, Storage *, l.zip->entries.n);
    l.known = NEW_ARRAY(l.scratch, bool, l.zip->entries.n);
    order = str("little");
    TRY(find(&l, "byteorder") ? read_text(&l, "byteorder", &order, err) : 0);
    l.big_endian = str_starts(order, "big");
    EACH (const Str, name, names)
        TRY(add_model(&l,
                      names.n > 1 ? model_add_item(model, part, model->root, ITEM_FOLDER, *name)
                                  : model->root,
                      *name, err));
    EACH (const ZipEntry, entry, l.zip->entries)
        if (!l.known[entry - l.zip->entries.at] && entry->size >= LARGE_ENTRY)
            model_add_unshown(model, NULL, blob_whole(zip_content(&model->arena, l.zip, entry)),
                              "the ZIP entry '%.*s', which no table of weights names (%" PRIu64
                              " bytes)",
                              STR_ARG(entry->name), entry->size);
    format_note_trailer(model, part, l.zip->end);
    model_fix(model, "the archive's graph repeats every name, shape and dtype");
    arena_free(l.scratch);
    return 0;
}

/* Only bytes that cannot be patched, such as deflated ones, need a rewrite. */
static int rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    const Zip *loaded = part->own;
    const StorageEdit **edit_of = NEW_ARRAY(plan->arena, const StorageEdit *, loaded->entries.n);
    Blob *content;
    Zip now;
    TRY(zip_read(plan->arena, loaded->file, &now, err));
    ZipWriter writer = zip_rewriter(plan->arena, ALIGNMENT, &now);
    for (size_t i = 0; i < draft->edits.n; i++)
        edit_of[(ZipEntry *)draft->edits.at[i]->storage->own - loaded->entries.at] =
            draft->edits.at[i];
    EACH (const ZipEntry, entry, now.entries) {
        const StorageEdit *edit = edit_of[entry - now.entries.at];
        if (edit)
            TRY(zip_put_patched(&writer, entry->name, entry->crc, edit->storage->blob,
                                &edit->patches, edit->content, err));
        else
            zip_put(&writer, entry, zip_stored(plan->arena, &now, entry));
    }
    TRY(zip_finish(&writer, &content, err));
    plan_put(plan, part->source, content);
    return 0;
}

const Format format_torch_export = {
    .name = "torch-export",
    .notes = TORCH_NOTES,
    .framework = TORCH_FRAMEWORK,
    .probe = probe,
    .load = load,
    .holds = torch_holds,
    .update_checksums = zipped_update_checksums,
    .rewrite = rewrite,
    .verify = zipped_verify,
};
