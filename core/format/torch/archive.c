#include "core/format/torch/archive.h"

#include "core/base/path.h"
#include "core/codec/zip_places.h"
#include "core/format/impostor.h"
#include "core/format/torch/bytecode.h"
#include "core/format/torch/types.h"

#include <inttypes.h>
#include <stdlib.h>

/* What is read at load may inflate to this much, and beyond it only to so many times its size. */
enum { ALWAYS_INFLATED = 1 << 20, MOST_INFLATION = 100 };

typedef struct {
    Model *model;
    Part *part;
    Archive *archive;
    Arena *scratch;
} Loader;

static const ZipEntry *find(const Loader *l, const char *folder, Str name)
{
    Buf path = {.arena = l->scratch};
    buf_str(&path, l->archive->prefix);
    buf_puts(&path, folder);
    buf_str(&path, name);
    return zip_find(l->scratch, &l->archive->zip, buf_view(&path));
}

static int open_entry(const Loader *l, const ZipEntry *entry, Blob **out, Err *err)
{
    if (entry->size > ALWAYS_INFLATED && entry->size / MOST_INFLATION > entry->stored)
        return FAIL(err, EFBIG, "'%.*s' inflates to more than the limit of %d times its size",
                    STR_ARG(entry->name), MOST_INFLATION);
    *out = zip_content(&l->model->arena, &l->archive->zip, entry);
    return 0;
}

static int read_text(const Loader *l, const ZipEntry *entry, Str *out, Err *err)
{
    *out = str("");
    if (!entry)
        return 0;
    if (entry->size > LARGEST_VALUE)
        return FAIL(err, EFBIG, "'%.*s' is larger than the limit of %d bytes", STR_ARG(entry->name),
                    LARGEST_VALUE);
    Arena *scratch = arena_child(l->scratch);
    TRY(blob_load(&l->model->arena, blob_whole(zip_content(scratch, &l->archive->zip, entry)), out,
                  err));
    arena_free(scratch);
    return 0;
}

/* The pickle's storages may be in either of `folders`. An entry that is a storage already is
 * shared. */
static int read_pickle(const Loader *l, const ZipEntry *entry, const char *const folders[2],
                       Storage **of_entry, Pickle *pickle, TorchScope *scope, Err *err)
{
    Blob *blob;
    TRY(open_entry(l, entry, &blob, err));
    int rc = pickle_read(l->scratch, blob, 0, pickle, err);
    if (rc < 0)
        return FAIL_WITHIN(err, rc, "'%.*s'", STR_ARG(entry->name));
    scope->big_endian = l->archive->scope.big_endian;
    TRY(torch_find_storages(l->model, pickle, scope, err));
    for (size_t i = 0; i < scope->storages.n; i++) {
        TorchStorage *storage = scope->storages.at[i];
        const ZipEntry *data = find(l, folders[0], storage->key);
        if (!data && folders[1])
            data = find(l, folders[1], storage->key);
        if (!data || data->size < storage->size) {
            /* Once the directory is known to be lost, a missing entry is no news. */
            if (!l->model->damage.n)
                TRY(model_tolerate(
                    l->model,
                    DAMAGED(err,
                            "the entry '%s%.*s' is missing, or holds less than its %" PRIu64
                            " bytes",
                            folders[0], STR_ARG(storage->key), storage->size),
                    err));
            continue;
        }
        Storage **shared = &of_entry[data - l->archive->zip.entries.at];
        if (!*shared) {
            *shared = model_add_storage(l->model, l->part,
                                        zip_content(&l->model->arena, &l->archive->zip, data));
            (*shared)->own = (void *)data;
        }
        storage->storage = *shared;
    }
    return 0;
}

/* An archive for older runtimes has each constant twice, once for each pickle. They are paired by
 * content, in order. A constant of the bytecode that has no match is listed by itself. */
static void pair_copies(const Loader *l, const TorchScope *constants, const TorchScope *bytecode,
                        Part *part)
{
    size_t next = 0;
    for (size_t i = 0; i < bytecode->storages.n; i++) {
        Storage *copy = bytecode->storages.at[i]->storage;
        const ZipEntry *entry = copy ? copy->own : NULL;
        bool placed = !copy || copy->first;
        for (size_t k = 0; k < constants->storages.n && !placed; k++) {
            Storage *original = constants->storages.at[(next + k) % constants->storages.n]->storage;
            const ZipEntry *its = original ? original->own : NULL;
            if (its && !original->next_copy && its->size == entry->size && its->crc == entry->crc) {
                original->next_copy = copy;
                next += k + 1;
                placed = true;
            }
        }
        Tensor spec = {.dtype = DT_UINT8,
                       .shape = {(int64_t[]){placed ? 0 : (int64_t)entry->size}, 1},
                       .storage = copy,
                       .flags = TENSOR_RIGID},
               *tensor;
        Err ignored;
        if (!placed && model_add_tensor(l->model, &spec, &tensor, &ignored) == 0)
            model_add_item(l->model, part, l->model->root, ITEM_TENSOR,
                           str(arena_printf(&l->model->arena, "BYTECODE.%zu", i)))
                ->tensor = tensor;
    }
}

/* Constants get a part of their own, since their places are in another pickle, which never changes.
 */
static int load_code(const Loader *l, Storage **of_entry, Err *err)
{
    const ZipEntry *constants_entry = find(l, "", str("constants.pkl")),
                   *bytecode_entry = find(l, "", str("bytecode.pkl"));
    TorchScope constants = {0}, bytecode = {0};
    Pickle pickle;
    if (!constants_entry && !bytecode_entry)
        return 0;
    l->archive->flavor = FLAVOR_CPP;
    Part *part = model_add_part(l->model, l->part->format, l->part->source);
    if (constants_entry) {
        TRY(read_pickle(l, constants_entry, (const char *[]){"constants/", NULL}, of_entry, &pickle,
                        &constants, err));
        Walk walk = torch_walk(l->model, part, &pickle, &constants);
        Item *item;
        walk.frozen = true;
        for (size_t i = 0; i < pk_count(pickle.root); i++)
            TRY(walk_slot(&walk, l->model->root, str(arena_printf(l->scratch, "CONSTANTS.c%zu", i)),
                          (Slot){pickle.root, i}, &item, err));
    }
    if (bytecode_entry) {
        TRY(read_pickle(l, bytecode_entry, (const char *[]){"bytecode/", "constants/"}, of_entry,
                        &pickle, &bytecode, err));
        pair_copies(l, &constants, &bytecode, part);
        TRY(bytecode_load_pickle(l->model, &pickle, err));
    }
    uint64_t total = 0;
    for (size_t i = 0; i < l->archive->zip.entries.n; i++) {
        const ZipEntry *entry = &l->archive->zip.entries.at[i];
        Str path = str_from(entry->name, MIN(entry->name.n, l->archive->prefix.n)), text;
        if (!str_starts(path, "code/") || !str_ends(path, ".py"))
            continue;
        if ((total += entry->size) > LARGEST_PROGRAM / 4)
            return FAIL(err, EFBIG, "its source code is larger than the limit of %d bytes",
                        LARGEST_PROGRAM / 4);
        TRY(read_text(l, entry, &text, err));
        bytecode_add_source(l->model, str_from(path, strlen("code/")), text);
    }
    bytecode_finish(l->model);
    return 0;
}

static int read_directory(const Loader *l, Err *err)
{
    Archive *a = l->archive;
    Blob *file = &l->part->source->blob;
    int rc = zip_read(&l->model->arena, file, &a->zip, err);
    if (rc == -ENOEXEC)
        return FAIL_WITHIN(err, rc, "cannot load '%s'", path_name(l->part->source->path));
    TRY(model_tolerate(l->model, rc, err));
    if (rc < 0)
        TRY(zip_scan(&l->model->arena, file, &a->zip, err));
    for (size_t i = 0; i < a->zip.entries.n && !a->pickle; i++) {
        Str name = a->zip.entries.at[i].name;
        const char *slash = memchr(name.at, '/', name.n);
        a->prefix = (Str){name.at, slash ? (size_t)(slash + 1 - name.at) : 0};
        a->pickle = slash && str_is_nocase(str_from(name, a->prefix.n), "data.pkl")
                        ? &a->zip.entries.at[i]
                        : NULL;
    }
    if (!a->pickle && rc < 0)
        return DAMAGED(
            err, "it ends at byte %" PRIu64 ", before the end of the pickle that names its tensors",
            file->size);
    a->gaps = str(arena_printf(&l->model->arena, "%.*s.gap/", (int)a->prefix.n, a->prefix.at));
    return a->pickle ? 0 : impostor_reject_zip(l->part->source, &a->zip, err);
}

/* Entries that no pickle names are kept, but not shown. */
static void note_unshown_entries(const Loader *l, Storage *const *of_entry)
{
    enum { LARGE = 1024 };
    const Archive *a = l->archive;
    for (size_t i = 0; i < a->zip.entries.n && !l->model->damage.n; i++) {
        const ZipEntry *entry = &a->zip.entries.at[i];
        Str path = str_from(entry->name, MIN(entry->name.n, a->prefix.n));
        bool storage = str_starts(path, "data/") || str_starts(path, "constants/");
        bool known = entry == a->pickle || of_entry[i] || str_starts(path, "code/") ||
                     zip_is_gap(entry, a->gaps) ||
                     (a->flavor == FLAVOR_CPP && str_ends(path, ".pkl"));
        if (!known && entry->size >= (storage ? 1 : LARGE))
            model_add_unshown(l->model, NULL,
                              blob_whole(zip_content(&l->model->arena, &a->zip, entry)),
                              "the ZIP entry '%.*s', which no pickle names (%" PRIu64 " bytes)",
                              STR_ARG(entry->name), entry->size);
    }
    format_note_trailer(l->model, l->part, a->zip.end);
}

/* `of_entry` gets the storage that each entry of the ZIP is, or NULL. */
static int open_archive(Loader *l, Pickle *pickle, Storage ***of_entry, Err *err)
{
    Archive *a = l->part->own = l->archive = NEW(&l->model->arena, Archive);
    Str order, alignment;
    TRY(read_directory(l, err));
    TRY(read_text(l, find(l, "", str("byteorder")), &order, err));
    TRY(read_text(l, find(l, "", str(".storage_alignment")), &alignment, err));
    a->scope.big_endian = str_starts(order, "big");
    a->alignment = strtoull(alignment.at, NULL, 10);
    a->alignment =
        a->alignment && a->alignment <= UINT16_MAX + 1 ? a->alignment : DEFAULT_ALIGNMENT;
    *of_entry = NEW_ARRAY(l->scratch, Storage *, a->zip.entries.n);
    return read_pickle(l, a->pickle, (const char *[]){"data/", NULL}, *of_entry, pickle, &a->scope,
                       err);
}

int archive_open(Model *model, Part *part, Arena *scratch, Pickle *out, Err *err)
{
    return open_archive(&(Loader){model, part, NULL, scratch}, out, &(Storage **){0}, err);
}

static int load(Model *model, Part *part, Err *err)
{
    Loader l = {model, part, NULL, arena_child(&model->arena)};
    Pickle pickle;
    Storage **of_entry;
    TRY(open_archive(&l, &pickle, &of_entry, err));
    Archive *a = l.archive;
    a->flavor = torch_wrapper(pickle.root, &(Pk **){0}) == WRAPS_TYPED ? FLAVOR_CPP : FLAVOR_PYTHON;
    TRY(torch_load_pickle(model, part, &pickle, &a->scope, err));
    TRY(load_code(&l, of_entry, err));
    /* C++ gives each dict one type for all its values. */
    for (Item *item = model->root; a->flavor == FLAVOR_CPP && item;
         item = item_after(item, model->root))
        item->flags &= item == model->root ? ~ITEM_NESTS : ~(ITEM_NESTS | ITEM_OPEN);
    note_unshown_entries(&l, of_entry);
    if (a->scope.big_endian)
        model->why_fixed = "the file is big-endian; 'ckptfs convert' makes a little-endian one";
    else if (a->flavor == FLAVOR_PYTHON)
        part->copies_as = &format_torch_zip;
    arena_free(l.scratch);
    return 0;
}

static int probe(Probe *probe, Err *err)
{
    if (!str_starts(probe->head, "PK\3\4"))
        return 0;
    probe->directory = zip_tail(probe->blob);
    return 1;
}

static int update_checksums(const Part *part, Arena *arena, Patches *patches, Err *err)
{
    return zip_seal(arena, &((Archive *)part->own)->zip, patches, err);
}

static int verify(const Part *part, Arena *arena, StrVec *faults, Err *err)
{
    const Archive *a = part->own;
    return a ? zip_verify(arena, &a->zip, faults, err) : 0;
}

const Format format_torch_zip = {
    .name = "torch",
    .notes = TORCH_NOTES,
    .suffixes = ".pt .pth .bin .ckpt",
    .hub_name = "pytorch_model.bin",
    .framework = TORCH_FRAMEWORK,
    .ties = true,
    .nests = true,
    .embeds = true,
    .probe = probe,
    .load = load,
    .holds = torch_holds,
    .update_checksums = update_checksums,
    .rewrite = archive_rewrite,
    .verify = verify,
    .copy = format_copy_by_rewrite,
    .create = archive_create,
};

/* This format only creates files. They load as format_torch_zip. */
const Format format_torch_mobile = {
    .name = "mobile",
    .notes = TORCH_NOTES,
    .suffixes = ".ptl",
    .ties = true,
    .holds = torch_holds,
    .create = archive_create_mobile,
};
