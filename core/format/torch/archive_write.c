#include "core/format/torch/archive.h"

#include "core/codec/zip_places.h"

#include <stdlib.h>

/* An archive on its way to the one that a draft asks for. */
typedef struct {
    const Archive *archive;
    const Draft *draft;
    Zip now;                    /* the directory as it is, with the CRCs that patches have left */
    const Storage **storage_in; /* by the index of an entry */
    TorchOutput output;
    ZipWriter writer;
    bool out_of_order; /* its storages are not named 0, 1, ... in the order of their mention */
} Rewrite;

static Str entry_name(Arena *arena, Str prefix, const char *folder, const char *name)
{
    return str(arena_printf(arena, "%.*s%s%s", (int)prefix.n, prefix.at, folder, name));
}

/* An entry's name within the archive's folder, or nothing if it is outside that. */
static Str inner_name(const Archive *a, const ZipEntry *entry)
{
    bool inside =
        entry->name.n > a->prefix.n && strncasecmp(entry->name.at, a->prefix.at, a->prefix.n) == 0;
    return inside ? str_from(entry->name, a->prefix.n) : str("");
}

/* The key under which a pickle would find the entry, or nothing. */
static Str storage_key(const Archive *a, const ZipEntry *entry)
{
    Str name = inner_name(a, entry);
    size_t n = strlen("data/");
    return name.n > n && str_is_nocase((Str){name.at, n}, "data/") ? str_from(name, n) : str("");
}

static uint64_t first_free_key(const Rewrite *r)
{
    enum { MOST_DIGITS = 18 };
    uint64_t key = 1;
    EACH (const ZipEntry, entry, r->now.entries) {
        Str taken = storage_key(r->archive, entry);
        if (taken.n && taken.n <= MOST_DIGITS && taken.at[0] != '-' && key_is_number(taken))
            key = MAX(key, strtoull(taken.at, NULL, 10) + 1);
    }
    return key;
}

/* A storage is always stored, since torch reads wrong values from a deflated one that it maps. An
 * old one's CRC is carried over and brought up to date from the bytes that changed. */
static int put_storage(Rewrite *r, const Storage *storage, Str name, Err *err)
{
    const StorageEdit *edit = r->draft->edit_of[storage->index];
    const ZipEntry *entry =
        &r->now.entries.at[(ZipEntry *)storage->own - r->archive->zip.entries.at];
    return zip_put_patched(&r->writer, name, entry->crc, storage->blob,
                           edit ? &edit->patches : NULL, draft_storage(r->draft, storage), err);
}

/* The storages that no pickle names come last, under the numbers that follow. */
static int put_storages(Rewrite *r, Err *err)
{
    Arena *arena = r->writer.arena;
    Str prefix = r->archive->prefix;
    size_t count = 0;
    for (; count < r->output.storages.n; count++) {
        const WrittenStorage *written = r->output.storages.at[count];
        Str name = entry_name(arena, prefix, "data/", written->key);
        r->out_of_order |= strcmp(written->key, arena_printf(arena, "%zu", count)) != 0;
        TRY(written->old ? put_storage(r, written->old->storage, name, err)
                         : zip_put_new(&r->writer, name, written->content, err));
    }
    for (size_t i = 0; i < r->now.entries.n; i++) {
        ZipEntry entry = r->now.entries.at[i];
        if (!storage_key(r->archive, &entry).n || r->storage_in[i])
            continue;
        if (!r->output.free_key)
            entry.name = entry_name(arena, prefix, "data/", arena_printf(arena, "%zu", count++));
        zip_put(&r->writer, &entry, zip_stored(arena, &r->now, &entry));
    }
    return 0;
}

/* A pickle that an earlier edit has put at the end is the first entry again, for now. */
static int put_entries(Rewrite *r, Err *err)
{
    const Archive *a = r->archive;
    bool storages_put = false, pickle_last = a->pickle == &a->zip.entries.at[a->zip.entries.n - 1];
    if (pickle_last)
        TRY(zip_put_new(&r->writer, a->pickle->name, &r->output.out->blob, err));
    EACH (const ZipEntry, entry, r->now.entries) {
        const Storage *storage = r->storage_in[entry - r->now.entries.at];
        if (storage_key(a, entry).n) {
            TRY(storages_put ? 0 : put_storages(r, err));
            storages_put = true;
        } else if (entry->header == a->pickle->header) {
            TRY(pickle_last ? 0 : zip_put_new(&r->writer, entry->name, &r->output.out->blob, err));
        } else if (storage) {
            TRY(put_storage(r, storage, entry->name, err));
        } else {
            zip_put(&r->writer, entry, zip_stored(r->writer.arena, &r->now, entry));
        }
    }
    return storages_put ? 0 : put_storages(r, err);
}

static bool is_gap(const Archive *a, const ZipEntry *entry)
{
    return zip_is_gap(entry, a->gaps);
}

/* The entry .format_version promises torch's own layout. With calculate_storage_offsets, torch
 * relies on that, and would load other bytes without a word. */
static bool promises_layout(const Archive *a, const ZipEntry *entry)
{
    return str_is_nocase(inner_name(a, entry), ".format_version");
}

static void leave_out(Rewrite *r, bool (*goes)(const Archive *, const ZipEntry *))
{
    ZipWriter all = r->writer;
    r->writer.members.n = 0;
    EACH (const ZipMember, member, all.members)
        if (!goes(r->archive, &member->entry))
            zip_append(&r->writer, *member);
}

static void arrange_large(Rewrite *r)
{
    if (!r->out_of_order && zip_moves_nothing(&r->writer, r->now.file))
        return;
    leave_out(r, promises_layout);
    if (zip_keep_places(&r->writer, r->now.file, r->archive->gaps))
        return;
    leave_out(r, is_gap);
    zip_keep_blocks(&r->writer, r->now.file);
}

int archive_rewrite(const Part *part, const Draft *draft, Plan *plan, Err *err)
{
    const Archive *a = part->own;
    Arena *arena = plan->arena;
    if (!a)
        return REFUSE(err, "the constants of a compiled module can change only their values");
    Rewrite r = {a, draft, .output = {.flavor = a->flavor, .out = rope_new(arena)}};
    bool is_large = !plan->is_copy && plan_is_large(plan, a->zip.file->size);
    Pickle pickle;
    Blob *content;
    TRY(zip_read(arena, a->zip.file, &r.now, err));
    r.writer = zip_rewriter(arena, a->alignment, &r.now);
    r.output.free_key = is_large ? first_free_key(&r) : 0;
    TRY(pickle_read(arena, zip_content(arena, &a->zip, a->pickle), 0, &pickle, err));
    TRY(torch_rewrite_pickle(part, draft, &pickle, &a->scope, &r.output, err));
    r.storage_in = NEW_ARRAY(arena, const Storage *, r.now.entries.n);
    for (size_t i = 0; i < draft->model->storages.n; i++) {
        const Storage *storage = draft->model->storages.at[i];
        if (storage->part == part && storage->own)
            r.storage_in[(ZipEntry *)storage->own - a->zip.entries.at] = storage;
    }
    TRY(put_entries(&r, err));
    if (is_large)
        arrange_large(&r);
    else
        leave_out(&r, is_gap);
    TRY(zip_finish(&r.writer, &content, err));
    plan_put(plan, part->source, content);
    return 0;
}

int archive_pack(const TorchOutput *output, Blob **out, Err *err)
{
    static const char *const notes[][2] = {{"byteorder", "little"}, {"version", "3\n"}};
    Arena *arena = output->out->arena;
    ZipWriter writer = {.arena = arena, .alignment = DEFAULT_ALIGNMENT};
    Str prefix = str("archive/");
    TRY(zip_put_new(&writer, entry_name(arena, prefix, "", "data.pkl"), &output->out->blob, err));
    for (size_t i = 0; i < COUNT(notes); i++)
        TRY(zip_put_new(&writer, entry_name(arena, prefix, "", notes[i][0]),
                        blob_memory(arena, str(notes[i][1])), err));
    for (size_t i = 0; i < output->storages.n; i++)
        TRY(zip_put_new(&writer, entry_name(arena, prefix, "data/", output->storages.at[i]->key),
                        output->storages.at[i]->content, err));
    return zip_finish(&writer, out, err);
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
