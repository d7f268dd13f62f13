#include "core/format/torch/archive.h"

static Str entry_name(Arena *arena, Str prefix, const char *folder, const char *name)
{
    return str(arena_printf(arena, "%.*s%s%s", (int)prefix.n, prefix.at, folder, name));
}

/* A storage is always stored, since torch reads wrong values from a deflated one that it maps. An
 * old one's CRC is carried over and brought up to date from the bytes that changed. */
static int put_storage(ZipWriter *writer, const Draft *draft, const Storage *storage,
                       const ZipEntry *entry, Str name, Err *err)
{
    const StorageEdit *edit = draft->edit_of[storage->index];
    return zip_put_patched(writer, name, entry->crc, storage->blob, edit ? &edit->patches : NULL,
                           draft_storage(draft, storage), err);
}

static bool is_data(const Archive *a, const ZipEntry *entry)
{
    size_t n = a->prefix.n + strlen("data/");
    return entry->name.n > n && strncasecmp(entry->name.at, a->prefix.at, a->prefix.n) == 0 &&
           str_is_nocase((Str){entry->name.at + a->prefix.n, n - a->prefix.n}, "data/");
}

/* `now` is the directory as it is, with the CRCs that patches have left. The storages that no
 * pickle names come last, under the numbers that follow. */
static int put_storages(ZipWriter *writer, const Draft *draft, const Archive *a, const Zip *now,
                        const Storage *const *storage_in, const TorchOutput *output, Err *err)
{
    Arena *arena = writer->out->arena;
    for (size_t i = 0; i < output->storages.n; i++) {
        const WrittenStorage *written = output->storages.at[i];
        const Storage *old = written->old ? written->old->storage : NULL;
        Str name = entry_name(arena, a->prefix, "data/", written->key);
        TRY(old ? put_storage(writer, draft, old,
                              &now->entries.at[(ZipEntry *)old->own - a->zip.entries.at], name, err)
                : zip_put_new(writer, name, written->content, err));
    }
    for (size_t i = 0, key = output->storages.n; i < now->entries.n; i++) {
        ZipEntry entry = now->entries.at[i];
        if (!is_data(a, &entry) || storage_in[i])
            continue;
        entry.name = entry_name(arena, a->prefix, "data/", arena_printf(arena, "%zu", key++));
        TRY(zip_put(writer, &entry, zip_stored(writer->out->arena, now, &entry), err));
    }
    return 0;
}

int archive_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    const Archive *a = part->own;
    Arena *arena = plan->arena;
    if (!a)
        return REFUSE(err, "the constants of a compiled module can change only their values");
    TorchOutput output = {.flavor = a->flavor, .out = rope_new(arena)};
    ZipWriter writer = zip_writer(arena, a->alignment);
    Pickle pickle;
    Zip now;
    TRY(zip_read(arena, a->zip.file, &now, err));
    TRY(pickle_read(arena, zip_content(arena, &a->zip, a->pickle), 0, &pickle, err));
    TRY(torch_rewrite_pickle(part, draft, &pickle, &a->scope, &output, err));

    const Storage **storage_in = NEW_ARRAY(arena, const Storage *, now.entries.n);
    for (size_t i = 0; i < draft->model->storages.n; i++) {
        const Storage *storage = draft->model->storages.at[i];
        if (storage->part == part && storage->own)
            storage_in[(ZipEntry *)storage->own - a->zip.entries.at] = storage;
    }
    bool storages_put = false;
    for (size_t i = 0; i < now.entries.n; i++) {
        const ZipEntry *entry = &now.entries.at[i];
        if (is_data(a, entry)) {
            TRY(storages_put ? 0 : put_storages(&writer, draft, a, &now, storage_in, &output, err));
            storages_put = true;
        } else if (entry->header == a->pickle->header) {
            TRY(zip_put_new(&writer, entry->name, &output.out->blob, err));
        } else if (storage_in[i]) {
            TRY(put_storage(&writer, draft, storage_in[i], entry, entry->name, err));
        } else {
            TRY(zip_put(&writer, entry, zip_stored(writer.out->arena, &now, entry), err));
        }
    }
    TRY(storages_put ? 0 : put_storages(&writer, draft, a, &now, storage_in, &output, err));
    plan_put(plan, part->source, zip_finish(&writer));
    rope_add(writer.out, (Span){now.file, now.end, now.file->size - now.end});
    return 0;
}

int archive_pack(const TorchOutput *output, Blob **out, Err *err)
{
    static const char *const notes[][2] = {{"byteorder", "little"}, {"version", "3\n"}};
    Arena *arena = output->out->arena;
    ZipWriter writer = zip_writer(arena, DEFAULT_ALIGNMENT);
    Str prefix = str("archive/");
    TRY(zip_put_new(&writer, entry_name(arena, prefix, "", "data.pkl"), &output->out->blob, err));
    for (size_t i = 0; i < COUNT(notes); i++)
        TRY(zip_put_new(&writer, entry_name(arena, prefix, "", notes[i][0]),
                        blob_memory(arena, str(notes[i][1])), err));
    for (size_t i = 0; i < output->storages.n; i++)
        TRY(zip_put_new(&writer, entry_name(arena, prefix, "data/", output->storages.at[i]->key),
                        output->storages.at[i]->content, err));
    *out = zip_finish(&writer);
    return 0;
}

static int create(Export *export, TorchFlavor flavor, Blob **out, Err *err)
{
    TorchOutput output = {.flavor = flavor, .out = rope_new(export->arena)};
    TRY(torch_create_pickle(export->root, &output, err));
    return archive_pack(&output, out, err);
}

int archive_create(Export *export, Blob **out, Err *err)
{
    return create(export, FLAVOR_PYTHON, out, err);
}

int archive_create_mobile(Export *export, Blob **out, Err *err)
{
    return create(export, FLAVOR_CPP, out, err);
}
